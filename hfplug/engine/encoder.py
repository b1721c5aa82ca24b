"""The one loop for every tokenizer: cut the text, replay known chunks, and encode the others.

A batch is copied into `text` a block at a time, so that it stays in the processor's cache whatever
its size. The ids of known chunks gather in `known`. The others leave gaps, which are
filled when their misses have been encoded.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u32

from hfplug.engine import utf8
from hfplug.engine.cache import Cache
from hfplug.engine.cutter import LOOKAHEAD, SPAN, Cutter
from hfplug.engine.ints import Boxed, Ints
from hfplug.engine.misses import Misses
from hfplug.engine.output import Output, Sink
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.tables import Tables

TEXT_BLOCK: Final = 1 << 16
SPARE_BYTES: Final = 24  # words are read past the end of the text
SPARE: Final = bytes(SPARE_BYTES)
NO_DATA: Final = memoryview(b"")
NO_ROWS: Final = vec[i64]()
BYTES_PER_TOKEN: Final = 5  # a guess, which sizes the spans on the way to a limit
SHORTEST_SPAN: Final = 128
MOST_KNOWN: Final = 1 << 15  # which leaves room for the ids of a span, or of any cached chunk
MOST_GAPS: Final = 1 << 14
NEXT_ROW: Final = -1


def padded(data: memoryview, start: i64, end: i64) -> bytes:
    return b"".join((data[start:end], SPARE))


@final
class Encoder:
    """After a call that raised, it must not be used again."""

    def __init__(self, table: Tables, cache: Cache) -> None:
        self.pipeline = Pipeline(table)
        self.cutter = Cutter(table.cuts)
        self.cache = cache
        self.start_matters: bool = table.start_matters
        self.misses = Misses(self.pipeline, cache)
        self.output = Output()
        self.known = self.output.known
        self.gaps = Ints()  # each one's place in `known`, and its miss or NEXT_ROW
        # The state of one call.
        self.data = NO_DATA
        self.text = b""
        self.text_start: i64 = 0
        self.row_ends = NO_ROWS
        self.rows_done: i64 = 0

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
        if rows == 0:
            return ends
        self.data = data
        self.row_ends = ends
        self.output.begin(sink, prefix, suffix, limit)
        self.output.start_row(not continued)
        for row in range(rows):
            if row > 0:
                self._leave_gap(NEXT_ROW)
            self._encode_row(bounds[row], bounds[row + 1], continued and row == 0)
        self._finish(not unfinished)
        ends[rows] = self.output.total
        return ends

    def encode_one(
        self, text: bytes, prefix: tuple[int, ...], suffix: tuple[int, ...], limit: i64
    ) -> list[int]:
        ids: list[int] = []
        self.data = memoryview(text)
        self.text = text + SPARE
        self.output.begin(ids, prefix, suffix, limit)
        self.output.start_row(True)
        self._encode_row(0, len(text), False)
        self._finish(True)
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

    def _finish(self, special: bool) -> None:
        self._fill_gaps()
        self.output.end_row(special)
        self.output.pass_on()
        self.data = NO_DATA
        self.text = b""
        self.row_ends = NO_ROWS
        self.output.sink = None
        self.text_start = self.rows_done = 0

    def _encode_row(self, at: i64, end: i64, resumed: bool) -> None:
        cuts = self.cutter.cuts
        opening = self.start_matters and not resumed
        wanted = self.output.limit
        while at < end and wanted > 0:
            stop = min(end, at + min(SPAN, SHORTEST_SPAN + BYTES_PER_TOKEN * wanted))
            self._load(at, stop)
            offset = self.text_start
            count = self.cutter.find(self.text, at - offset, stop - offset, stop == end)
            if count == 1:
                stop = self.next_cut(self.data, stop - 2 * LOOKAHEAD, end)
                self._load(at, stop)
                self._encode_chunk(at - self.text_start, stop - self.text_start, opening)
            else:
                self._encode_chunks(cuts, count, opening)
                stop = offset + i64(cuts[count - 1])
            opening = False
            wanted -= stop - at  # an id for each byte, as a guess; `output` keeps the limit
            at = stop
            if at < end and wanted <= 0:
                self._fill_gaps()
                wanted = self.output.room

    def _load(self, start: i64, stop: i64) -> None:
        if stop - self.text_start > i64(len(self.text)) - SPARE_BYTES:
            self._fill_gaps()
            self.text = padded(self.data, start, max(stop, start + TEXT_BLOCK))
            self.text_start = start

    def _encode_chunks(self, cuts: vec[u32], count: i64, opening: bool) -> None:
        self.cache.prepare(self.text, cuts, count)
        index: i64 = 1
        while index < count:
            if self.known.size > MOST_KNOWN:
                self._fill_gaps()
            if not opening:
                index = self.cache.replay(index, count, self.known, self.output.sink is not None)
                if index == count:
                    break
            self._encode_chunk(i64(cuts[index - 1]), i64(cuts[index]), opening)
            opening = False
            index += 1

    def _encode_chunk(self, start: i64, end: i64, opening: bool) -> None:
        if self.known.size > MOST_KNOWN:
            self._fill_gaps()
        if not self.cache.fetch(self.text, start, end, opening, self.known):
            self._leave_gap(self.misses.add(self.text, start, end, opening))

    def _leave_gap(self, miss: i64) -> None:
        self.gaps.push(self.known.size)
        self.gaps.push(miss)
        if self.misses.is_full() or self.gaps.size == 2 * MOST_GAPS:
            self._fill_gaps()

    def _fill_gaps(self) -> None:
        """Encode the misses, and give everything so far to the output."""
        misses = self.misses
        output = self.output
        gaps = self.gaps
        if misses.count() > 0:
            misses.encode(self.text)
        done: i64 = 0
        for at in range(0, gaps.size, 2):
            output.add_known(done, gaps.at(at))
            done = gaps.at(at)
            miss = gaps.at(at + 1)
            if miss == NEXT_ROW:
                output.end_row(True)
                self.rows_done += 1
                self.row_ends[self.rows_done] = output.total
                output.start_row(True)
            else:
                output.add(misses.tokens.ids, misses.bounds.at(miss), misses.bounds.at(miss + 1))
        output.add_known(done, self.known.size)
        self.known.size = gaps.size = 0
        misses.clear()
