"""The shared memory through which requests go to a worker and results come back.

    memory:  | a `wanted` byte for each slot | slot 0 | slot 1 | ...
    slot:    | index | the request's buffers and pickle | the result's buffers and pickle |

The index lists the parts of whichever was written last. One byte on the socket passes a slot from
one side to the other. The caller sets `wanted` before it writes a request, and clears it once it
has read the result or given up on it. The worker skips a slot that is not wanted.
"""

import mmap
import pickle
from typing import Any

import numpy as np

from hfplug.arrays.flat import Int32s
from hfplug.parallel.messages import pickled
from hfplug.parallel.multiprocess_internals import SharedMemory

_FLAG_BYTES = mmap.PAGESIZE
_INDEX_BYTES = 4096
_SMALLEST_BUFFER = 4096  # a smaller one is copied into the pickle
_ALIGNMENT = 64


def new_memory(count: int, slot_bytes: int) -> SharedMemory:
    memory = SharedMemory(_FLAG_BYTES + count * slot_bytes)
    memory.reserve(0, _FLAG_BYTES)
    return memory


class Slots:
    def __init__(self, memory: SharedMemory, count: int) -> None:
        self.count = count
        self._memory = memory
        self._view = memoryview(memory.buffer)
        self._slot_bytes = (len(self._view) - _FLAG_BYTES) // count

    def is_wanted(self, slot: int) -> bool:
        return bool(self._view[slot])

    def set_wanted(self, slot: int, wanted: bool) -> None:
        self._view[slot] = int(wanted)

    def write_request(self, slot: int, request: Any) -> bool:
        """False if it does not fit."""
        return self._write(slot, request, self._start(slot) + _INDEX_BYTES)

    def write_result(self, slot: int, result: Any) -> bool:
        return self._write(slot, result, self._request_end(slot))

    def room_for_ids(self, slot: int) -> Int32s:
        """Where a result's first buffer will lie, so that ids written here need no copy."""
        start = self._request_end(slot)
        size = min(2 * (start - self._start(slot)), self._start(slot + 1) - start)
        self._memory.reserve(start, size)
        return np.frombuffer(self._view, np.int32, size // 4, start)

    def read(self, slot: int, *, borrow: bool) -> Any:
        """The request or result. Borrowed arrays last until the slot is no longer wanted."""
        *buffers, head = (self._view[start:end] for start, end in self._index(slot))
        return pickle.loads(head, buffers=buffers if borrow else map(bytearray, buffers))

    def release_if_unused(self) -> bool:
        """In the worker: give the slots' pages back to the system."""
        if any(map(self.is_wanted, range(self.count))):
            return False
        self._memory.release(_FLAG_BYTES)
        # A request that the caller began to write meanwhile may have lost pages, so skip it.
        for slot in range(self.count):
            self.set_wanted(slot, False)
        return True

    def _write(self, slot: int, content: Any, at: int) -> bool:
        parts: list[memoryview] = []

        def in_band(buffer: pickle.PickleBuffer) -> bool:
            if len(raw := buffer.raw()) >= _SMALLEST_BUFFER:
                parts.append(raw)
            return len(raw) < _SMALLEST_BUFFER

        parts.append(pickled(content, in_band))
        spans = []
        for part in parts:
            spans.append((at, at + len(part)))
            at = _aligned(at + len(part))
        index, first = pickle.dumps(spans), self._start(slot)
        if at > self._start(slot + 1) or len(index) > _INDEX_BYTES:
            return False
        self._memory.reserve(first, at - first)
        for part, (start, end) in zip(parts, spans, strict=True):
            self._view[start:end] = part  # memmove, which does nothing if the part is there already
        self._view[first : first + len(index)] = index
        return True

    def _start(self, slot: int) -> int:
        return _FLAG_BYTES + slot * self._slot_bytes

    def _index(self, slot: int) -> list[tuple[int, int]]:
        start = self._start(slot)
        spans: list[tuple[int, int]] = pickle.loads(self._view[start : start + _INDEX_BYTES])
        return spans

    def _request_end(self, slot: int) -> int:
        return _aligned(self._index(slot)[-1][1])


def _aligned(place: int) -> int:
    return place + -place % _ALIGNMENT
