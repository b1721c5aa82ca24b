import numpy as np
import pyarrow as pa
import pytest

from hfplug.corpus.read.batches import text_batch
from hfplug.corpus.read.faults import by_row
from hfplug.corpus.read.records import Records, from_rows

VALUES = ["é", None, "", "abc", None] * 5


def read(records):
    batch = text_batch(records.documents)
    nulls = [False] * len(batch.texts) if batch.nulls is None else batch.nulls.tolist()
    return batch.texts.strings(), nulls


def expected(values):
    return [value or "" for value in values], [value is None for value in values]


@pytest.mark.parametrize("start", [0, 3, 9, 24])
def test_nulls_in_a_slice(start):
    assert read(Records(pa.array(VALUES)[start:])) == expected(VALUES[start:])


@pytest.mark.parametrize("values", [VALUES, [None], [""], ["a"]])
def test_nulls_among_values(values):
    (records,) = from_rows([(0, value, {}) for value in values], by_row("a"))
    assert read(records) == expected(values)


def test_bytes_under_a_null_are_no_text():
    buffers = [b"\x02", np.array([0, 2, 4], np.int32), b"abcd"]
    strings = pa.Array.from_buffers(pa.string(), 2, list(map(pa.py_buffer, buffers)))
    assert read(Records(strings)) == expected([None, "cd"])
