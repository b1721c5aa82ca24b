"""The sizes of an Arrow column's rows, and slices that are bounded by them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.read.records import BATCH_BYTES, BATCH_ROWS, Records

STRINGS = (pa.string(), pa.large_string())
VIEWS = (pa.string_view(), pa.binary_view())


def offsets_of(strings: pa.Array) -> Any:
    width = np.int32 if strings.type in (pa.string(), pa.binary()) else np.int64
    offsets = np.frombuffer(strings.buffers()[1], width, strings.offset + len(strings) + 1)
    return offsets[strings.offset :]


def row_sizes(column: pa.Array) -> Any:
    """The bytes of each row once it is decoded, or their mean if that is costly to know."""
    if not len(column):
        return np.zeros(0, np.int64)
    if column.type in (*STRINGS, pa.binary(), pa.large_binary()):
        return np.diff(offsets_of(column))
    if column.type in VIEWS:  # each view takes 16 bytes, and starts with its length
        return np.frombuffer(column.buffers()[1], np.uint32)[::4][column.offset :][: len(column)]
    if pa.types.is_dictionary(column.type) and len(column.dictionary):
        return row_sizes(column.dictionary)[column.indices.fill_null(0).to_numpy()]
    return np.full(len(column), column.nbytes // len(column))


def slices(sizes: Any) -> Iterator[tuple[int, int]]:
    """Rows of up to twice BATCH_BYTES at a time, since a file's own batches can be of any size."""
    start = 0
    while start < len(sizes):
        window = sizes[start : start + BATCH_ROWS]
        stop = start + len(window)
        if window.sum() > 2 * BATCH_BYTES:
            stop = start + max(1, int(np.searchsorted(window.cumsum(), 2 * BATCH_BYTES, "right")))
        yield start, stop
        start = stop


def bounded(strings: pa.Array) -> Iterator[Records]:
    return (Records(strings[start:stop]) for start, stop in slices(row_sizes(strings)))
