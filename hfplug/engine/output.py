"""Rows of ids on their way out: limited, between special tokens, and passed on in blocks."""

from collections.abc import Callable
from typing import Any, Final, final

from mypy_extensions import i32, i64

from hfplug.engine.ints import Ints, zeros

Sink = Callable[[Any, int], None]  # takes a vec of ids, and how many of them count

NO_LIMIT: Final = 1 << 60
BLOCK: Final = 1 << 14
BLOCK_MASK: Final = BLOCK - 1
STRIDE: Final = 8
KNOWN_MASK: Final = (1 << 16) - 1
KNOWN_CAPACITY: Final = KNOWN_MASK + 1 + STRIDE


@final
class Output:
    def __init__(self) -> None:
        self.known = Ints()  # ids from the cache, which wait until the gaps between them are filled
        self.known.items = zeros(KNOWN_CAPACITY)
        self.block = zeros(BLOCK + STRIDE)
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
        """With no sink, ids are only counted."""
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

    def add_known(self, start: i64, end: i64) -> None:
        end = start + self._admit(end - start)
        while start < end:
            count = min(end - start, BLOCK - self.size)
            self._copy_known(start, count)
            start += count
            self.size += count
            if self.size == BLOCK:
                self.pass_on()

    def add(self, ids: Ints, start: i64, end: i64) -> None:
        for index in range(start, start + self._admit(end - start)):
            self._push(ids.at(index))

    def pass_on(self) -> None:
        sink = self.sink
        if isinstance(sink, list):
            for index in range(self.size):
                sink.append(self.block[index])
        elif sink is not None:
            sink(self.block, self.size)
        self.size = 0

    def _admit(self, count: i64) -> i64:
        """Count as many ids as the row has room for, and return how many to keep."""
        count = min(count, self.room)
        self.room -= count
        self.total += count
        if self.sink is None:
            return 0
        return count

    def _copy_known(self, start: i64, count: i64) -> None:
        """By whole strides, for which both buffers have room to spare."""
        known = self.known.items
        block = self.block
        assert len(known) == KNOWN_CAPACITY and len(block) == BLOCK + STRIDE
        place = self.size
        for first in range(start, start + count, STRIDE):
            for index in range(i64(STRIDE)):
                block[(place & BLOCK_MASK) + index] = known[(first & KNOWN_MASK) + index]
            place += STRIDE

    def _push_all(self, tokens: tuple[int, ...]) -> None:
        for token in tokens:
            self.total += 1
            self._push(token)

    def _push(self, token: i64) -> None:
        self.block[self.size] = i32(token)
        self.size += 1
        if self.size == BLOCK:
            self.pass_on()
