"""The reference tokenizers, on a sample of each kind of text. scripts/check_parity.py does all."""

import pytest

import hfplug
from hfplug.arrays.flat import RowTemplate
from hfplug.backends.native import NativeBackend
from hfplug.engine.encoder import SPAN
from tests import references
from tests.engine import checks

SAMPLE = 300_000 if hfplug.COMPILED else 10_000
THOROUGH = (*references.ONE_OF_EACH_FAMILY, "llama3", "deepseek_v3")


def all_code_points():
    """512 code points to a document. Those of the lower planes meet letters and spaces."""
    glue = ["a", " ", "", "1", " A", "'s"]
    codes = checks.code_points()[:: 1 if hfplug.COMPILED else 101]
    parts = [chr(code) + (glue[code % len(glue)] if code < 0x20000 else "") for code in codes]
    return ["".join(parts[start : start + 512]) for start in range(0, len(parts), 512)]


def shortened(texts, size=SAMPLE // 100):
    return [text[:size] for text in texts]


@pytest.mark.parametrize("add_special_tokens", [True, False])
def test_the_public_calls(name, hard_texts, add_special_tokens):
    tok = references.load(name)
    if add_special_tokens:
        texts = hard_texts if name in THOROUGH else shortened(hard_texts, 2 * SPAN)
        texts = texts + references.library_texts(SAMPLE)
    else:
        texts = shortened(hard_texts) + references.library_texts(SAMPLE // 10)
    expected = references.reference_ids(name, texts, add_special_tokens)
    assert tok.backend == "native"
    assert tok.encode_batch(texts, add_special_tokens).to_pylist() == expected
    assert [tok.encode(text, add_special_tokens) for text in texts] == expected
    assert tok.count_batch(texts, add_special_tokens).tolist() == list(map(len, expected))


def test_a_cache_that_evicts_and_every_way_to_divide(name, hard_texts):
    backend = NativeBackend(references.load(name)._core.backend._tables, buckets=16)
    texts = shortened(hard_texts) + references.library_texts(SAMPLE // 10)
    if name not in THOROUGH:
        texts = shortened(texts, 300)
    expected = checks.assert_same_ids(backend, references.reference(name), texts)
    assert [checks.encode_in_parts(backend, text) for text in texts] == expected
    for limit in (0, 1, 700):
        framed = checks.encode(backend, texts, RowTemplate((7,), (8, 9), limit))
        assert framed == [[7, *ids[:limit], 8, 9] for ids in expected]


def test_prose_has_safe_cuts(name):
    """Without them the ids would still be right, but nothing would be cached or run in parallel."""
    backend = references.load(name)._core.backend
    text = "Rain is likely today so bring boots and a map of the river " * 3
    assert len(checks.parts(backend, text)) >= 30


def test_offsets_and_words(name, hard_texts):
    backend, reference = references.load(name)._core.backend, checks.untrimmed_reference(name)
    checks.assert_same_alignment(backend, reference, shortened(hard_texts))


def test_every_code_point(name):
    texts = all_code_points()
    ids = references.load(name).encode_batch(texts, False).to_pylist()
    for text, row, right in zip(
        texts, ids, references.reference_ids(name, texts, False), strict=True
    ):
        assert row == right, f"from U+{ord(text[0]):04X}"
