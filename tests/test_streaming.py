import gzip
import io
import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hfplug
from hfplug.streaming import divide_stream
from tests import references

TRICKY = [
    "<|endoftext|>",
    "[MASK]",
    "<mask>",
    "</s>",
    " ",
    "  ",
    "\n",
    "\r\n",
    "'ll",
    "é",
    "e\u0301",
]
TRICKY += ["word", "123", "世界", "。", "😀", "▁", "> </", "."]


def joined(arrays):
    return [token for ids in arrays for token in ids.tolist()]


def broken(whole, seed, longest):
    sizes, at = random.Random(seed), 0
    while at < len(whole):
        size = sizes.randint(0, longest)
        yield whole[at : at + size]
        at += size


@pytest.mark.parametrize("name", references.ONE_OF_EACH_FAMILY)
def test_any_breaks_give_the_ids_of_the_whole(name):
    tok = references.load(name)
    text = " ".join(text[:200] for text in references.hard_texts())
    text += "".join(random.Random(0).choices(TRICKY, k=1000))
    [expected] = references.reference_ids(name, [text])
    for whole, longest in (text.encode(), 3), (text.encode(), 300), (text, 20):
        arrays = list(tok.encode_stream(broken(whole, 0, longest)))
        assert len(arrays) > 10
        assert joined(arrays) == expected


def test_rows_of_a_few_bytes_give_the_ids_of_the_whole(name):
    """Small blocks make a cut of nearly every place that the backend calls safe."""
    backend = references.load(name)._core.backend
    text = "".join(random.Random(1).choices(TRICKY, k=2000 if hfplug.COMPILED else 200))
    rows = divide_stream(backend, broken(text.encode(), 1, 4), block_bytes=1)
    ids = joined(backend.encode(row, backend.row_template).ids for row in rows)
    assert [ids] == references.reference_ids(name, [text])


@given(st.lists(st.sampled_from(TRICKY) | st.text(max_size=4)), st.integers(), st.booleans())
def test_short_streams(parts, seed, special):
    text = "".join(parts)
    for name in "roberta", "bert", "t5":
        arrays = references.load(name).encode_stream(broken(text.encode(), seed, 5), special)
        assert [joined(arrays)] == references.reference_ids(name, [text], special)


def test_files_and_single_chunks(gpt2, tmp_path):
    text = "naïve 世界\r\n" * 300
    (tmp_path / "text.gz").write_bytes(gzip.compress(text.encode()))
    with gzip.open(tmp_path / "text.gz") as file:
        for stream in file, io.BytesIO(text.encode()), text, text.encode():
            arrays = list(gpt2.encode_stream(stream))
            assert {ids.dtype for ids in arrays} == {np.dtype(np.int32)}
            assert joined(arrays) == gpt2.encode(text)


def test_a_reused_buffer_is_copied(gpt2):
    def chunks():
        buffer = bytearray(4)
        for part in b"unbe", b"liev", b"able":
            buffer[:] = part
            yield buffer

    assert joined(gpt2.encode_stream(chunks())) == gpt2.encode("unbelievable")


def test_ids_come_before_the_stream_ends(gpt2):
    first = joined(itertools.islice(gpt2.encode_stream(itertools.repeat("and so on ")), 5))
    assert first == gpt2.encode("and so on " * 1000)[: len(first)]


def test_rows_stay_near_the_block_size(gpt2):
    rows = list(divide_stream(gpt2._core.backend, [b"some words " * 10_000], block_bytes=1000))
    assert max(row.nbytes for row in rows) < 1100
    assert [row.continued for row in rows] == [False] + [True] * (len(rows) - 1)
    assert [row.unfinished for row in rows] == [True] * (len(rows) - 1) + [False]


def test_a_stretch_with_no_cut_is_searched_in_linear_time(gpt2):
    class Counting:
        searched = 0

        def next_cut(self, data, start, end):
            self.searched += end - start
            return gpt2._core.backend.next_cut(data, start, end)

    backend = Counting()
    assert [row.nbytes for row in divide_stream(backend, [b"a"] * 20_000)] == [20_000]
    assert backend.searched < 10 * 20_000


def test_a_stretch_past_the_limit_is_refused(gpt2):
    with pytest.raises(ValueError, match="no safe cut in the 1,000 bytes"):
        list(gpt2.encode_stream(itertools.repeat("aaaa"), max_stretch=1000))
    text = ("a" * 900 + " ") * 5
    assert joined(gpt2.encode_stream(broken(text, 0, 50), max_stretch=1000)) == gpt2.encode(text)


@pytest.mark.parametrize(
    ("chunks", "error", "message"),
    [
        ([b"some words " * 9, b"\xff"], ValueError, "not valid UTF-8 at byte 99"),
        ([b"ab \xe4\xb8"], ValueError, "not valid UTF-8 at byte 3"),
        ([b"ab \xe4", "x"], ValueError, "not valid UTF-8 at byte 3"),
        (["ab \ud800"], ValueError, "not valid UTF-8 at byte 3"),
        (["ab", None], TypeError, "must be bytes or str, not NoneType"),
        (7, TypeError, "an iterable of bytes or str"),
    ],
)
def test_bad_input_is_explained(gpt2, chunks, error, message):
    with pytest.raises(error, match=message):
        list(gpt2.encode_stream(chunks))
