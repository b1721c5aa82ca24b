"""Rows of ids on their way out: limited, between special tokens, and passed on in blocks."""

from collections.abc import Callable
from typing import Any, Final

from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.chunks import (
    CHUNK_MASK,
    CHUNKS,
    COUNT_SHIFT,
    ID_BITS,
    ID_MASK,
    INLINE_IDS,
    MISSED,
    SPILLED,
    Chunks,
)
from hfplug.engine.ints import LOW_HALF, Ints, zeros
from hfplug.engine.misses import Misses

Sink = Callable[[Any, int], None]  # takes a vec of ids, and how many of them count

NO_LIMIT: Final = 1 << 60
BLOCK: Final = 1 << 14  # a block is passed on once it has so many ids
BLOCK_MASK: Final = 2 * BLOCK - 1
BLOCK_ROOM: Final = 2 * BLOCK + 2
MOST_AT_ONCE: Final = BLOCK // 3  # chunks, whose ids are sure to fit


class Output:
    def __init__(self, chunks: Chunks, spilled: Ints, misses: Misses) -> None:
        self.chunks = chunks
        self.spilled = spilled
        self.misses = misses
        self.block = zeros(BLOCK_ROOM)
        self.size: i64 = 0
        self.sink: Sink | list[int] | None = None
        self.prefix: tuple[int, ...] = ()
        self.suffix: tuple[int, ...] = ()
        self.limit: i64 = NO_LIMIT
        self.total: i64 = 0
        self.room: i64 = 0  # for more ids in this row

    def begin(
        self,
        sink: Sink | list[int] | None,
        prefix: tuple[int, ...],
        suffix: tuple[int, ...],
        limit: i64,
    ) -> None:
        self.sink = sink
        self.prefix = prefix
        self.suffix = suffix
        self.limit = limit
        self.size = self.total = 0

    def start_row(self, special: bool) -> None:
        if special:
            self._push_all(self.prefix)
        self.room = self.limit

    def end_row(self, special: bool) -> None:
        if special:
            self._push_all(self.suffix)

    def add_chunks(self, chunk: i64, stop: i64) -> None:
        while chunk < stop:
            size = self.size
            chunk = self._unpack(chunk, min(stop, chunk + MOST_AT_ONCE))
            self.size = size + self._admit(self.size - size)
            if self.size >= BLOCK:
                self.pass_on()
            if chunk < stop and self.chunks.values[chunk] >= SPILLED:
                self._add_elsewhere(self.chunks.values[chunk])
                chunk += 1

    def pass_on(self) -> None:
        sink = self.sink
        if isinstance(sink, list):
            for index in range(self.size):
                sink.append(self.block[index])
        elif sink is not None:
            sink(self.block, self.size)
        self.size = 0

    def _unpack(self, first: i64, stop: i64) -> i64:
        """Append the ids of chunks, up to one whose ids are elsewhere. Return where that ended."""
        values = self.chunks.values
        block = self.block
        assert len(values) == CHUNKS and len(block) == BLOCK_ROOM and INLINE_IDS == 3
        size = self.size
        for chunk in range(first & CHUNK_MASK, stop & CHUNK_MASK):
            value = values[chunk]
            if value >= SPILLED:
                self.size = size
                return chunk
            size &= BLOCK_MASK
            block[size] = i32(value & ID_MASK)
            block[size + 1] = i32(value >> ID_BITS & ID_MASK)
            block[size + 2] = i32(value >> 2 * ID_BITS & ID_MASK)
            size += i64(value >> COUNT_SHIFT)
        self.size = size
        return stop

    def _add_elsewhere(self, value: u64) -> None:
        place = i64(value & LOW_HALF)
        if value >= MISSED:
            bounds = self.misses.bounds
            self._add(self.misses.tokens.ids.items, bounds.at(place), bounds.at(place + 1))
        else:
            self._add(self.spilled.items, place, place + i64((value ^ SPILLED) >> 32))

    def _add(self, ids: vec[i32], start: i64, end: i64) -> None:
        end = start + self._admit(end - start)
        block = self.block
        while start < end:
            size = self.size
            count = min(end - start, BLOCK)
            for index in range(count):
                block[size + index] = ids[start + index]
            start += count
            self.size = size + count
            if self.size >= BLOCK:
                self.pass_on()

    def _admit(self, count: i64) -> i64:
        """How many of these ids the row has room for."""
        count = min(count, self.room)
        self.room -= count
        self.total += count
        return count

    def _push_all(self, tokens: tuple[int, ...]) -> None:
        for token in tokens:
            self.total += 1
            self.block[self.size] = token
            self.size += 1
            if self.size >= BLOCK:
                self.pass_on()
