"""Rows of ids on their way out: framed, cut at their limit, and passed on a block at a time."""

from collections.abc import Callable
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import zeros

Sink = Callable[[Any, int], None]  # takes a vec of ids, and how many of them count

NO_LIMIT: Final = 1 << 60
BLOCK: Final = 1 << 14
BLOCK_MASK: Final = BLOCK - 1
STRIDE: Final = 8
# The size of the encoder's buffer, which most ids come from.
KNOWN_MASK: Final = (1 << 16) - 1
KNOWN: Final = KNOWN_MASK + 1 + STRIDE


@final
class Output:
    def __init__(self) -> None:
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

    def start_row(self, framed: bool) -> None:
        if framed:
            self._push_all(self.prefix)
        self.room = self.limit

    def end_row(self, framed: bool) -> None:
        if framed:
            self._push_all(self.suffix)

    def extend(self, ids: vec[i32], start: i64, end: i64) -> None:
        count = min(end - start, self.room)
        self.room -= count
        self.total += count
        if self.sink is None:
            return
        while count > 0:
            step = min(count, BLOCK - self.size)
            _copy(ids, start, self.block, self.size, step)
            start += step
            count -= step
            self.size += step
            if self.size == BLOCK:
                self.pass_on()

    def pass_on(self) -> None:
        sink = self.sink
        if isinstance(sink, list):
            for index in range(self.size):
                sink.append(self.block[index])
        elif sink is not None:
            sink(self.block, self.size)
        self.size = 0

    def _push_all(self, tokens: tuple[int, ...]) -> None:
        for token in tokens:
            self.block[self.size] = token
            self.size += 1
            self.total += 1
            if self.size == BLOCK:
                self.pass_on()


def _copy(source: vec[i32], start: i64, target: vec[i32], place: i64, count: i64) -> None:
    """From a buffer of known size it needs no checks, and goes by whole strides."""
    assert len(target) == BLOCK + STRIDE
    if len(source) != KNOWN:
        for index in range(count):
            target[(place + index) & BLOCK_MASK] = source[start + index]
        return
    end = start + count
    while start < end:
        for index in range(i64(STRIDE)):
            target[(place & BLOCK_MASK) + index] = source[(start & KNOWN_MASK) + index]
        start += STRIDE
        place += STRIDE
