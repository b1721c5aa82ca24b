"""The shared memory through which a sub-batch's text goes to a worker and its ids come back.

    | withdrawn | pickled request | bounds: int64 | text: uint8, and later ids: int32 |
    0           8                 _HEADER_BYTES

One byte on the socket passes a slot from one side to the other. Only `withdrawn` is written
out of turn: a worker that misses it does needless work, and no harm.
"""

import pickle
from mmap import mmap

import numpy as np

from hfplug.arrays.flat import Rows, RowTemplate, Texts
from hfplug.parallel.batch.sub_batches import NO_IDS

_REQUEST_AT = 8
_HEADER_BYTES = 4096

# The worker's replies. After SKIPPED, the caller encodes the sub-batch itself.
DONE = b"d"
SKIPPED = b"s"


class Slot:
    def __init__(self, memory: memoryview) -> None:
        self._header = memory[:_HEADER_BYTES]
        self._bytes = np.frombuffer(memory[_HEADER_BYTES:], np.uint8)
        self._int32s = self._bytes.view(np.int32)
        self._int64s = self._bytes.view(np.int64)

    @property
    def withdrawn(self) -> bool:
        return bool(self._header[0])

    def withdraw(self) -> None:
        """Spare the worker this sub-batch, if it has not begun it."""
        self._header[0] = 1

    def write_request(self, texts: Texts, row_template: RowTemplate | None) -> bool:
        """False if it does not fit."""
        edges = len(texts.bounds)
        start, end = texts.bounds.item(0), texts.bounds.item(-1)
        fields = row_template and (row_template.prefix, row_template.suffix, row_template.limit)
        request = pickle.dumps((edges, texts.continued, texts.unfinished, fields))
        request_end, text_end = _REQUEST_AT + len(request), 8 * edges + end - start
        if request_end > _HEADER_BYTES or text_end > len(self._bytes):
            return False
        self._header[0] = 0
        self._header[_REQUEST_AT:request_end] = request
        np.subtract(texts.bounds, start, out=self._int64s[:edges])
        self._bytes[8 * edges : text_end] = texts.data[start:end]
        return True

    def read_request(self) -> tuple[Texts, RowTemplate | None]:
        edges, continued, unfinished, fields = pickle.loads(self._header[_REQUEST_AT:])
        bounds = self._int64s[:edges]
        data = self._bytes[8 * edges : 8 * edges + bounds.item(-1)]
        return Texts(data, bounds, continued, unfinished), fields and RowTemplate(*fields)

    def write_rows(self, rows: Rows) -> bool:
        """False if they do not fit."""
        edges = len(rows.bounds)
        end = 2 * edges + len(rows.ids)
        if end > len(self._int32s):
            return False
        self._int64s[:edges] = rows.bounds
        self._int32s[2 * edges : end] = rows.ids
        return True

    def read_rows(self, rows: int, *, with_ids: bool) -> Rows:
        """A view, which lasts until the next request."""
        bounds, start = self._int64s[: rows + 1], 2 * (rows + 1)
        return Rows(self._int32s[start : start + bounds.item(-1)] if with_ids else NO_IDS, bounds)


def slots_in(memory: mmap, count: int) -> list[Slot]:
    view, size = memoryview(memory), len(memory) // count
    return [Slot(view[number * size : (number + 1) * size]) for number in range(count)]
