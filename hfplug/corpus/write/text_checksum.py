"""What tells whether a source that has moved, or has no identity, still holds the same rows."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from hfplug.corpus.documents import DocumentBatch

_OFFSETS = {pa.string(): "<i4", pa.binary(): "<i4", pa.large_string(): "<i8"}


class TextChecksum:
    """Covers the text, where documents end, and kept columns, but not where batches end.

    That of a `part` is faster on kept columns, and covers which tokens are labels too. Both kinds
    are stored, so neither may change.
    """

    def __init__(self, *, part: bool = False) -> None:
        self._is_of_part = part
        self._text, self._ends = xxhash.xxh3_64(), xxhash.xxh3_64()
        self._others: defaultdict[Any, xxhash.xxh3_64] = defaultdict(xxhash.xxh3_64)
        self._size = self._rows = 0

    def update(self, batch: DocumentBatch) -> None:
        texts = batch.texts
        ends = texts.bounds[1 : len(texts) + 1 - texts.unfinished] - texts.bounds[0]
        self._text.update(texts.data[texts.bounds[0] : texts.bounds[-1]].data)
        self._ends.update((self._size + ends).astype("<i8").data)
        for index, column in enumerate(() if batch.kept is None else batch.kept.columns):
            if not self._is_of_part:
                self._others[index].update(_by_value(column))
            elif len(column):
                for kind, data in enumerate(_by_buffer(column)):
                    self._others[index, kind].update(data)
        if self._is_of_part and batch.chats and (spans := batch.chats.spans):
            edges = np.stack([self._rows + spans.rows, spans.starts, spans.ends], 1)
            self._others["labels"].update(edges.astype("<i8").tobytes())
        self._size += texts.nbytes
        self._rows += len(ends)

    def hexdigest(self) -> str:
        digests = (self._text, self._ends, *self._others.values())
        joined = "".join(each.hexdigest() for each in digests)
        return xxhash.xxh3_128_hexdigest(joined.encode()) if self._is_of_part else joined


def _by_value(column: pa.Array) -> bytes:
    return "".join(f"{value!a}\n" for value in column.to_pylist()).encode()


def _by_buffer(column: pa.Array) -> list[Any]:
    """Streams of bytes that depend on the values alone. The usual types make no Python object."""
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not (is_number or column.type in _OFFSETS):
        return [_by_value(column)]
    present = np.ones(len(column), np.uint8)
    if column.null_count:
        bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
        present, column = bits[column.offset :][: len(column)], column.drop_null()
    if not len(column):
        return [present.data, b"", b""]
    start, stop = column.offset, column.offset + len(column)
    if is_number:
        width = column.type.byte_width
        return [present.data, column.buffers()[1][start * width : stop * width], b""]
    offsets = np.frombuffer(column.buffers()[1], _OFFSETS[column.type], stop + 1)[start:]
    data = (column.buffers()[2] or b"")[int(offsets[0]) : int(offsets[-1])]
    return [present.data, data, np.diff(offsets).astype("<i8").data]
