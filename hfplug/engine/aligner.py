"""Tokens with their character offsets and word numbers.

This is the encoder's own loop, with a cache of its own. There a chunk's "ids" are its *record*, in
which every place counts from the chunk's start:

    | characters | words | flags | tokens | id, start, end and word of each token | spellings |

A spelling is a token's number, a length, and so many characters.
"""

from typing import Final, final

from librt.vecs import extend, vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.cache import Cache
from hfplug.engine.chunks import MISSED, SPILLED, Chunks
from hfplug.engine.cutter import Cutter
from hfplug.engine.encoder import NO_DATA, NO_ROWS, Encoder, padded
from hfplug.engine.ints import LOW_HALF, Boxed, Ints, zeros
from hfplug.engine.misses import Misses
from hfplug.engine.models.base import Tokens
from hfplug.engine.output import NO_LIMIT, Output
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.steps.pieces import PLAIN, SPAN_FIELDS, Text, push_span
from hfplug.engine.tables import Tables

HEADER: Final = 4
WORDS: Final = 1
FLAGS: Final = 2
TOKENS: Final = 3
TOKEN_FIELDS: Final = 4
TOUCHED_AT_ONCE: Final = 256
PLACE_MASK: Final = (1 << 31) - 1  # shows the C compiler that an index is not negative

# The chunk's first piece, and its last, is no added token.
OPENS_PLAIN: Final = 1
CLOSES_PLAIN: Final = 2
SHIFTS: Final = 4  # it may move the offsets of other chunks; see `Pieces.shifts`


@final
class Recorder(Misses):
    """Makes the record of each missed chunk."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self.placed = Tokens(True)
        # The text and the pieces that the steps made of all the chunks.
        self.text = Text()
        self.spans = Ints()
        self.headers = Ints()  # for each chunk: its characters, its pieces, and its flags so far
        self.spellings = Ints()

    def encode(self, text: bytes) -> None:
        self._clear()
        for miss in range(self.starts.size):
            continued = self.openings.at(miss) == 0
            self._enqueue(text, self.starts.at(miss), self.ends.at(miss), continued)
        self._record_all(len(text))

    def record_document(self, text: bytes, size: i64) -> Ints:
        """The record of a whole document, in the place of any others."""
        self._clear()
        self._enqueue(text, 0, size, False)
        self._record_all(size)
        return self.tokens.ids

    def _clear(self) -> None:
        self.pipeline.queue.clear()
        self.text.resize(0)
        self.spans.size = self.headers.size = 0

    def _enqueue(self, text: bytes, start: i64, end: i64, continued: bool) -> None:
        pieces = self.pipeline.enqueue(text, start, end, continued)
        first, before = self.text.size(), self.spans.size
        self.text.copy(pieces.text, 0, pieces.text.size())
        origins = self.text.origins.items
        for at in range(first, self.text.size()):
            origins[at] -= i32(continued)
        spans = pieces.spans
        for at in range(0, spans.size, SPAN_FIELDS):
            push_span(self.spans, first + spans.at(at), first + spans.at(at + 1), spans.at(at + 2))
        flags = SHIFTS * i64(pieces.shifts)
        if self.spans.size > before:
            flags |= OPENS_PLAIN * i64(self.spans.at(before + 2) == PLAIN)
            flags |= CLOSES_PLAIN * i64(self.spans.at(self.spans.size - 1) == PLAIN)
        self.headers.push(pieces.loaded)
        self.headers.push((self.spans.size - before) // SPAN_FIELDS)
        self.headers.push(flags)

    def _record_all(self, text_size: i64) -> None:
        self.pipeline.encode_queue(self.placed)
        records = self.tokens.ids
        records.size = self.bounds.size = 0
        self.bounds.push(0)
        piece: i64 = 0
        for header in range(0, self.headers.size, TOKENS):
            words = self.headers.at(header + WORDS)
            first = self.placed.bounds.at(piece)
            records.extend(self.headers.items, header, header + TOKENS)
            records.push(self.placed.bounds.at(piece + words) - first)
            self.spellings.size = 0
            for word in range(words):
                self._record_piece(piece + word, word, first)
            records.extend(self.spellings.items, 0, self.spellings.size)
            self.bounds.push(records.size)
            piece += words
        self.pipeline.tidy(text_size)
        self.placed.release()
        self.text.release()
        self.spans.release()

    def _record_piece(self, piece: i64, word: i64, first_token: i64) -> None:
        placed = self.placed
        origins = self.text.origins
        records = self.tokens.ids
        start = self.spans.at(SPAN_FIELDS * piece)
        end = self.spans.at(SPAN_FIELDS * piece + 1)
        is_added = self.spans.at(SPAN_FIELDS * piece + 2) != PLAIN
        places = self._places(piece, start)
        for index in range(placed.bounds.at(piece), placed.bounds.at(piece + 1)):
            token = placed.ids.at(index)
            if not is_added:
                start = places.at(placed.starts.at(index))
                end = places.at(placed.ends.at(index) - 1) + 1
            records.push(token)
            records.push(origins.at(start))
            records.push(origins.at(end - 1) + 1)
            records.push(word)
            if is_added or token == self.pipeline.model.spelled_as_found:
                self.spellings.push(index - first_token)
                self.spellings.push(end - start)
                self.spellings.extend(self.text.chars.items, start, end)

    def _places(self, piece: i64, start: i64) -> Ints:
        """Overwrite each of the piece's units with the place of its character in `text`."""
        queue = self.pipeline.queue
        as_bytes = self.pipeline.model.reads_bytes
        units = queue.units.items
        place = start - 1
        for at in range(queue.start(piece), queue.end(piece)):
            place += 1 - (i64(as_bytes) & i64(utf8.is_continuation(i64(units[at]))))
            units[at] = i32(place)
        return queue.units


@final
class Columns:
    """The result of one call. Each vec may be longer than the rows' ends say."""

    def __init__(self, capacity: i64) -> None:
        self.ids = zeros(capacity)
        self.starts = zeros(capacity)
        self.ends = zeros(capacity)
        self.words = zeros(capacity)
        self.spellings: dict[int, str] = {}
        self.row_ends = NO_ROWS

    def grow(self, capacity: i64) -> None:
        more = zeros(max(capacity - len(self.ids), len(self.ids) >> 1))
        self.ids = extend(self.ids, more)
        self.starts = extend(self.starts, more)
        self.ends = extend(self.ends, more)
        self.words = extend(self.words, more)


@final
class AlignedOutput(Output):
    """Lays the chunks' records end to end."""

    def __init__(self, chunks: Chunks, spilled: Ints, recorder: Recorder, one_word: bool) -> None:
        super().__init__(chunks, spilled, recorder)
        self.one_word = one_word
        self.columns = Columns(0)
        self.touched: i32 = 0
        # Only for the rare document that must be aligned whole.
        self.whole = Recorder(recorder.pipeline)
        self.data = NO_DATA
        self.bounds = NO_ROWS
        self.row: i64 = 0
        # The row so far.
        self.first: i64 = 0
        self.chars: i64 = 0
        self.words: i64 = 0
        self.in_word = False
        self.flags: i64 = 0

    def start_row(self, special: bool) -> None:
        self.room = NO_LIMIT
        self.first = self.total
        self.chars = self.words = self.flags = 0
        self.in_word = False

    def end_row(self, special: bool) -> None:
        if self.flags & SHIFTS:
            for token in range(self.first, self.total):
                self.columns.spellings.pop(token, None)
            self.total = self.first
            self.start_row(special)
            start, end = self.bounds[self.row], self.bounds[self.row + 1]
            record = self.whole.record_document(padded(self.data, start, end), end - start)
            self._add_record(record.items, 0, record.size)
            record.release()
        self.row += 1

    def add_chunks(self, chunk: i64, stop: i64) -> None:
        for first in range(chunk, stop, TOUCHED_AT_ONCE):
            self._touch_records(first, min(first + TOUCHED_AT_ONCE, stop))
            self._add_records(first, min(first + TOUCHED_AT_ONCE, stop))

    def _touch_records(self, chunk: i64, stop: i64) -> None:
        """So that they wait for memory together."""
        values = self.chunks.values
        cached = self.spilled.items
        last = len(cached) - 1
        touched: i32 = 0
        for index in range(chunk, stop):
            touched ^= cached[min(i64(values[index] & PLACE_MASK) + TOKENS, last)]
        self.touched = touched

    def _add_records(self, chunk: i64, stop: i64) -> None:
        values = self.chunks.values
        cached = self.spilled.items
        missed = self.misses.tokens.ids.items
        bounds = self.misses.bounds
        for index in range(chunk, stop):
            value = values[index]
            place = i64(value & LOW_HALF)
            if value >= MISSED:
                self._add_record(missed, bounds.at(place), bounds.at(place + 1))
            else:
                self._add_record(cached, place, place + i64((value ^ SPILLED) >> 32))

    def _add_record(self, record: vec[i32], at: i64, end: i64) -> None:
        at &= PLACE_MASK
        count = i64(record[at + TOKENS])
        flags = i64(record[at + FLAGS])
        words = i64(record[at + WORDS])
        if self.one_word and words > 0:
            self.words -= i64(self.in_word) & flags & OPENS_PLAIN
            self.in_word = flags & CLOSES_PLAIN != 0
        first, chars_before, words_before = self.total, i32(self.chars), i32(self.words)
        self.total = first + count
        self.chars += i64(record[at])
        self.words += words
        self.flags |= flags
        if first + count > len(self.columns.ids):
            self.columns.grow(first + count)
        at += HEADER
        for token in range(first, first + count):
            self.columns.ids[token] = record[at]
            self.columns.starts[token] = record[at + 1] + chars_before
            self.columns.ends[token] = record[at + 2] + chars_before
            self.columns.words[token] = record[at + 3] + words_before
            at += TOKEN_FIELDS
        if at < end:
            self._add_spellings(record, at, end, first)

    def _add_spellings(self, record: vec[i32], at: i64, end: i64, first: i64) -> None:
        while at < end:
            stop = at + 2 + i64(record[at + 1])
            spelling = "".join([chr(record[index]) for index in range(at + 2, stop)])
            self.columns.spellings[first + i64(record[at])] = spelling
            at = stop


@final
class Aligner:
    """After a call that raised, it must not be used again."""

    def __init__(self, table: Tables, pipeline: Pipeline, cache: Cache) -> None:
        one_word: bool = table.one_word
        self.output = AlignedOutput(Chunks(), cache.spilled, Recorder(pipeline), one_word)
        # A cut that may or may not end a word would leave the words' numbers in doubt.
        cutter = Cutter(table.cuts, one_word)
        self.encoder = Encoder(cutter, cache, self.output, table.start_matters)

    def align(self, data: memoryview, bounds_: Boxed, expected: i64) -> Columns:
        """Whole documents, which are `expected` to have about so many tokens."""
        bounds: vec[i64] = bounds_
        output = self.output
        columns = output.columns = Columns(expected)
        output.data, output.bounds, output.row = data, bounds, 0
        columns.row_ends = self.encoder.encode(data, bounds_, False, False, (), (), NO_LIMIT, None)
        output.columns, output.data, output.bounds = Columns(0), NO_DATA, NO_ROWS
        return columns
