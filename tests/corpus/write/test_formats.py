import tempfile
from contextlib import closing
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hfplug.arrays.flat import Rows, bounds_of
from hfplug.corpus.write.formats import FORMATS, megatron, parquet
from hfplug.corpus.write.formats.base import WriterOptions
from hfplug.corpus.write.tokens import TokenBatch
from tests.corpus.write.readers import FLAT, READERS, SUFFIXES

NARROW, WIDE = WriterOptions("narrow", 65536, 2), WriterOptions("a|b\n", 2**31, 4, "zstd")


def rows_of(lists):
    return Rows(np.fromiter(chain.from_iterable(lists), np.int32), bounds_of(map(len, lists)))


def write(format, stem, options, calls):
    with closing(FORMATS[format](stem, options)) as writer:
        for lists, unfinished in calls:
            writer.write(TokenBatch(rows_of(lists), unfinished))
        for name, checksum in writer.finish().items():
            assert checksum.matches(stem.with_name(name))
    return writer


def documents_of(calls):
    documents, head = [], []
    for lists, unfinished in calls:
        documents += [head + lists[0], *lists[1:]]
        head = documents.pop() if unfinished else []
    return documents


@st.composite
def streams(draw, options):
    """Calls to a writer, in which documents and their pieces are often empty."""
    row = st.lists(st.sampled_from([0, 1, 258, options.id_limit - 1]), max_size=12) | st.just([])
    lists = st.lists(row, min_size=1, max_size=5)
    return [*draw(st.lists(st.tuples(lists, st.booleans()), max_size=5)), (draw(lists), False)]


@pytest.mark.parametrize("options", [NARROW, WIDE])
@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=15)
@given(data=st.data(), group=st.sampled_from([1, 7, 8, 100]))
def test_documents_survive_any_division_and_a_merge(format, options, data, group):
    shards = data.draw(st.lists(streams(options), min_size=1, max_size=2))
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(parquet, "_GROUP_VALUES", group),
        patch("os.fsync"),
    ):
        with closing(FORMATS[format](Path(folder, "all"), options)) as merged:
            for number, calls in enumerate(shards):
                shard = write(format, Path(folder, str(number)), options, calls)
                merged.append(shard.stem)
            merged.finish()
            last = documents_of(calls)
            whole = write(format, Path(folder, "whole"), options, [(last, False)])
        for suffix in shard.suffixes:
            assert (
                Path(f"{whole.stem}{suffix}").read_bytes()
                == Path(f"{shard.stem}{suffix}").read_bytes()
            )
        for name, calls in [("0", shards[0]), ("all", list(chain(*shards)))]:
            path, expected = Path(folder, name + SUFFIXES[format]), documents_of(calls)
            if format in FLAT:
                header = FORMATS[format].header_bytes
                ids = np.fromfile(path, f"<u{options.id_bytes}", offset=header).tolist()
                assert ids == list(chain(*expected))
            else:
                assert READERS[format](path) == expected
        assert (shard.rows, shard.tokens) == (len(last), sum(map(len, last)))


@pytest.mark.parametrize("options", [NARROW, WIDE])
def test_parquet_with_full_pages_and_many_row_groups(tmp_path, monkeypatch, options):
    monkeypatch.setattr(parquet, "_GROUP_VALUES", 200_000)
    long = [number % 60_000 for number in range(600_000)]
    calls = [([[1], [], long, []], False)] + [([long[:140_000]], False)] * 3
    write("parquet", tmp_path / "a", options, calls)
    file = pq.ParquetFile(tmp_path / "a.parquet")
    assert file.num_row_groups > 2
    assert file.schema_arrow == pa.schema({"input_ids": pa.list_(pa.int32())})
    assert file.read()["input_ids"].to_pylist() == documents_of(calls)


@pytest.mark.parametrize("format", FORMATS)
def test_an_id_that_does_not_fit_is_refused(tmp_path, format):
    with pytest.raises(ValueError, match="id 65536 does not fit"):
        write(format, tmp_path / "a", NARROW, [([[1, 65536]], False)])


def test_a_document_too_long_for_megatron_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(megatron.MegatronWriter, "longest_row", 3)
    with pytest.raises(ValueError, match="at most 3 tokens"):
        write("megatron", tmp_path / "a", NARROW, [([[1, 2]], True), ([[3, 4]], False)])
