"""The one loop for every tokenizer: cut the text, replay known chunks, and encode the others.

Text is copied into `text` a block at a time, and ids leave `out` a block at a time, so that both
stay in the processor's cache whatever the size of the batch.
"""

from collections.abc import Callable
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.cache import INLINE, OUT_CAPACITY, OUT_MASK, Cache
from hfplug.engine.cutter import LOOKAHEAD, SPAN, Cutter
from hfplug.engine.ints import Boxed, Ints, Table, zeros
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline

Sink = Callable[[Any, int], None]  # takes a vec of ids, and how many of them count

BLOCK: Final = 1 << 16
SPARE_BYTES: Final = 24  # words are read past the end of the text
SPARE: Final = bytes(SPARE_BYTES)
NO_DATA: Final = memoryview(b"")
NO_LIMIT: Final = 1 << 60
BYTES_PER_TOKEN: Final = 5  # a guess, which sizes the spans on the way to a limit
SHORTEST_SPAN: Final = 128


def padded(data: memoryview, start: i64, end: i64) -> bytes:
    return b"".join((data[start:end], SPARE))


@final
class Encoder:
    def __init__(self, table: Table, cache: Cache) -> None:
        self.pipeline = Pipeline(table)
        self.cutter = Cutter(table["cuts"])
        self.cache = cache
        self.start_matters: bool = table["start_matters"]
        self.missed = Tokens(False)
        self.out = Ints()
        self.out.items = zeros(OUT_CAPACITY)
        # The state of one call.
        self.data = NO_DATA
        self.text = b""
        self.text_start: i64 = 0
        self.sink: Sink | list[int] | None = None
        self.passed: i64 = 0  # ids that have left `out`
        self.ceiling: i64 = NO_LIMIT  # the number of ids, from the call's first, that are wanted

    def encode(
        self,
        data: memoryview,
        bounds_: Boxed,
        continued: bool,
        unfinished: bool,
        prefix: tuple[int, ...],
        suffix: tuple[int, ...],
        limit: i64,
        sink: Sink | None,
    ) -> vec[i64]:
        """Give each row's ids to `sink`, and return their bounds. With no sink, only count."""
        bounds: vec[i64] = bounds_
        rows = len(bounds) - 1
        ends = vec[i64]([0] * (rows + 1))
        self._begin(data, b"", sink)
        try:
            for row in range(rows):
                resumed = continued and row == 0
                if not resumed:
                    self._push_all(prefix)
                self._encode_row(bounds[row], bounds[row + 1], resumed, limit)
                if not (unfinished and row == rows - 1):
                    self._push_all(suffix)
                ends[row + 1] = self.passed + self.out.size
            self._pass_on()
        finally:
            self._begin(NO_DATA, b"", None)
        return ends

    def encode_one(
        self, text: bytes, prefix: tuple[int, ...], suffix: tuple[int, ...], limit: i64
    ) -> list[int]:
        ids = list(prefix)
        self._begin(memoryview(text), text + SPARE, ids)
        try:
            self._encode_row(0, len(text), False, limit)
            self._pass_on()
        finally:
            self._begin(NO_DATA, b"", None)
        ids.extend(suffix)
        return ids

    def next_cut(self, data: memoryview, start: i64, end: i64) -> i64:
        """The first safe cut after `start` that holds whatever follows `end`, or else `end`."""
        span: i64 = SHORTEST_SPAN
        while end - start > LOOKAHEAD:
            stop = min(start + span, end)
            text = padded(data, start, stop)
            first: i64 = 0
            while utf8.is_continuation(text[first]):
                first += 1
            if self.cutter.find(text, first, stop - start, False) > 1:
                return start + i64(self.cutter.cuts[1])
            if stop == end:
                break
            start = stop - 2 * LOOKAHEAD
            span = SPAN
        return end

    def _begin(self, data: memoryview, text: bytes, sink: Sink | list[int] | None) -> None:
        self.data = data
        self.text = text
        self.text_start = 0
        self.sink = sink
        self.passed = self.out.size = 0
        self.ceiling = NO_LIMIT

    def _encode_row(self, at: i64, end: i64, resumed: bool, limit: i64) -> None:
        out = self.out
        cuts = self.cutter.cuts
        opening = self.start_matters and not resumed
        self.ceiling = self.passed + out.size + limit
        wanted = limit
        while at < end and wanted > 0:
            stop = min(end, at + min(SPAN, SHORTEST_SPAN + BYTES_PER_TOKEN * wanted))
            self._load(at, stop)
            offset = self.text_start
            count = self.cutter.find(self.text, at - offset, stop - offset, stop == end)
            if count == 1:
                stop = self.next_cut(self.data, stop - 2 * LOOKAHEAD, end)
                self._load(at, stop)
                self._encode_chunk(at - self.text_start, stop - self.text_start, opening)
                at = stop
            else:
                self._encode_chunks(cuts, count, opening)
                at = offset + i64(cuts[count - 1])
            opening = False
            wanted = self.ceiling - self.passed - out.size
        out.size += min(wanted, 0)
        self.ceiling = NO_LIMIT

    def _load(self, start: i64, stop: i64) -> None:
        if stop - self.text_start > i64(len(self.text)) - SPARE_BYTES:
            self.text = padded(self.data, start, max(stop, start + BLOCK))
            self.text_start = start

    def _encode_chunks(self, cuts: vec[i32], count: i64, opening: bool) -> None:
        self.cache.prepare(self.text, cuts, count)
        index: i64 = 1
        while index < count:
            if self.out.size > OUT_MASK - INLINE * SPAN:
                self._pass_on()
            if not opening:
                index = self.cache.replay(index, count, self.out, self.sink is not None)
                if index == count:
                    break
            self._encode_chunk(i64(cuts[index - 1]), i64(cuts[index]), opening)
            opening = False
            index += 1

    def _encode_chunk(self, start: i64, end: i64, opening: bool) -> None:
        if self.out.size > OUT_MASK:
            self._pass_on()
        if self.cache.fetch(self.text, start, end, opening, self.out):
            return
        ids = self.missed.ids
        ids.size = 0
        self.pipeline.encode(self.text, start, end, not opening, self.missed)
        self.cache.store(self.text, start, end, ids)
        for index in range(ids.size):
            self._push(ids.at(index))
        ids.release()

    def _push_all(self, tokens: tuple[int, ...]) -> None:
        for token in tokens:
            self._push(token)

    def _push(self, token: i64) -> None:
        if self.out.size > OUT_MASK:
            self._pass_on()
        self.out.push(token)

    def _pass_on(self) -> None:
        count = min(self.out.size, self.ceiling - self.passed)
        sink = self.sink
        if isinstance(sink, list):
            for index in range(count):
                sink.append(self.out.at(index))
        elif sink is not None:
            sink(self.out.items, count)
        self.passed += count
        self.out.size = 0
