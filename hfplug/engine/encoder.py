"""The one loop for every tokenizer: cut the text, replay known chunks, and encode the others.

A batch is copied into `text` a block at a time, so that it stays in the processor's cache whatever
its size. Chunks gather, across rows, until the block or the room for them ends. Then their misses
are encoded, and all their ids go to the output.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u32, u64

from hfplug.engine import utf8
from hfplug.engine.cache import Cache
from hfplug.engine.chunks import CHUNKS, GROUP_SIZE, MISSED, Chunks
from hfplug.engine.cutter import LOOKAHEAD, Cutter
from hfplug.engine.ints import Boxed, Ints
from hfplug.engine.misses import Misses
from hfplug.engine.output import Output, Sink
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.tables import Tables

TEXT_BLOCK: Final = 1 << 16
SPAN: Final = 4000  # the most bytes that the cutter is given at once
SHORTEST_SPAN: Final = 128
SPARE_BYTES: Final = 24  # words are read past the end of the text
SPARE: Final = bytes(SPARE_BYTES)
NO_DATA: Final = memoryview(b"")
NO_ROWS: Final = vec[i64]()
BYTES_PER_TOKEN: Final = 5  # a guess, which sizes the spans on the way to a limit
MOST_WAITING_ROWS: Final = 1 << 14


def padded(data: memoryview, start: i64, end: i64) -> bytes:
    return b"".join((data[start:end], SPARE))


@final
class Encoder:
    """After a call that raised, it must not be used again."""

    def __init__(self, cutter: Cutter, cache: Cache, output: Output, start_matters: bool) -> None:
        self.cutter = cutter
        self.cache = cache
        self.output = output
        self.misses = output.misses
        self.pipeline = output.misses.pipeline
        self.start_matters = start_matters
        self.chunks = output.chunks
        self.looked_up: i64 = 0  # how many of them have their value
        self.openings = Ints()  # which of the others open a document, if that matters
        self.row_starts = Ints()  # the chunks at which new rows start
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
        """Give each row's ids to `sink`, and return their bounds."""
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
                self.row_starts.push(self.chunks.count)
                if self.row_starts.size == MOST_WAITING_ROWS:
                    self._flush()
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
        """A safe cut soon after `start` that holds whatever follows `end`, or else `end`."""
        span: i64 = SHORTEST_SPAN
        while end - start > LOOKAHEAD:
            stop = min(start + span, end)
            text = padded(data, start, stop)
            first: i64 = 0
            while utf8.is_continuation(text[first]):
                first += 1
            cut = self.cutter.find_one(text, first, stop - start, self.chunks)  # no chunk waits
            if cut > 0:
                return start + cut
            if stop == end:
                break
            start = stop - 2 * LOOKAHEAD
            span = SPAN
        return end

    def _finish(self, special: bool) -> None:
        self._flush()
        self.output.end_row(special)
        self.output.pass_on()
        self.data = NO_DATA
        self.text = b""
        self.row_ends = NO_ROWS
        self.output.sink = None
        self.text_start = self.rows_done = 0

    def _encode_row(self, at: i64, end: i64, resumed: bool) -> None:
        chunks = self.chunks
        opening = self.start_matters and not resumed
        wanted = self.output.limit
        while at < end and wanted > 0:
            stop = min(end, at + min(SPAN, SHORTEST_SPAN + BYTES_PER_TOKEN * wanted))
            self._make_room(at, stop)
            first = chunks.count
            offset = self.text_start
            self.cutter.find(self.text, at - offset, stop - offset, stop == end, chunks)
            if chunks.count == first:
                self._add_long_chunk(at, stop, end, opening)
            elif opening:
                self.openings.push(first)
            opening = False
            stop = self.text_start + chunks.start(chunks.count)
            wanted -= stop - at  # an id for each byte, as a guess; `output` keeps the limit
            at = stop
            if at < end and wanted <= 0:
                self._flush()
                wanted = self.output.room

    def _add_long_chunk(self, start: i64, searched: i64, end: i64, opening: bool) -> None:
        """Add a chunk that runs on past a whole span."""
        self._flush()
        stop = self.next_cut(self.data, searched - 2 * LOOKAHEAD, end)
        self._make_room(start, stop)
        self.chunks.cuts[0] = u32(start - self.text_start)
        self.chunks.add(stop - self.text_start)
        self._fetch(0, opening)
        self.looked_up = 1

    def _make_room(self, start: i64, stop: i64) -> None:
        """See that `text` holds this span, and that its chunks can wait."""
        if stop - self.text_start > i64(len(self.text)) - SPARE_BYTES:
            self._flush()
            self.text = padded(self.data, start, max(stop, start + TEXT_BLOCK))
            self.text_start = start
        elif self.chunks.count + SPAN >= CHUNKS:
            self._flush()
        elif self.chunks.count - self.looked_up > GROUP_SIZE // 16:
            self._look_up()

    def _look_up(self) -> None:
        chunks = self.chunks
        openings = self.openings
        self.cache.look_up(self.text, chunks, self.looked_up)
        passed: i64 = 0
        for index in range(chunks.absent_count):
            chunk = i64(chunks.absent[index])
            while passed < openings.size and openings.at(passed) < chunk:
                passed += 1
            if passed == openings.size or openings.at(passed) != chunk:
                self._fetch(chunk, False)
        for index in range(openings.size):
            self._fetch(openings.at(index), True)
        openings.size = 0
        self.looked_up = chunks.count

    def _fetch(self, chunk: i64, opening: bool) -> None:
        start, end = self.chunks.start(chunk), self.chunks.end(chunk)
        missed = MISSED | u64(self.misses.starts.size)
        value = self.cache.fetch(self.text, start, end, opening, missed)
        if value == missed:
            self.misses.add(start, end, opening)
        self.chunks.values[chunk] = value

    def _flush(self) -> None:
        """Give the ids of all the chunks that wait to the output."""
        output = self.output
        self._look_up()
        has_misses = self.misses.starts.size > 0
        if has_misses:
            self.misses.encode(self.text)
        done: i64 = 0
        for index in range(self.row_starts.size):
            output.add_chunks(done, self.row_starts.at(index))
            done = self.row_starts.at(index)
            output.end_row(True)
            self.rows_done += 1
            self.row_ends[self.rows_done] = output.total
            output.start_row(True)
        output.add_chunks(done, self.chunks.count)
        self.chunks.count = self.looked_up = self.row_starts.size = 0
        if has_misses:
            self.misses.move_to(self.cache)


def new_encoder(table: Tables, cache: Cache) -> Encoder:
    output = Output(Chunks(), cache.spilled, Misses(Pipeline(table)))
    return Encoder(Cutter(table.cuts, True), cache, output, table.start_matters)
