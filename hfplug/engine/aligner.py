"""Tokens with their character offsets and word numbers.

This is the encoder's own loop, with a cache of its own. There a chunk's "ids" are its *record*, in
which every place counts from the chunk's start:

    | characters | words | flags | tokens | id, start, end and word of each token | spellings |

A spelling is a token's number, a length, and so many characters.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.cache import Cache
from hfplug.engine.chunks import CHUNK_MASK, CHUNKS, MISSED, SPILLED, Chunks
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
AT_ONCE: Final = 256  # records
MOST_KEPT: Final = 1 << 20  # room for tokens, from one call to the next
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
class AlignedOutput(Output):
    """Lays the chunks' records end to end. The first `total` items of each column count."""

    def __init__(self, chunks: Chunks, spilled: Ints, recorder: Recorder, one_word: bool) -> None:
        super().__init__(chunks, spilled, recorder)
        self.one_word = one_word
        self.ids = Ints()
        self.starts = Ints()
        self.ends = Ints()
        self.words = Ints()
        self.spellings: dict[int, str] = {}
        # The records that are next: where each starts, and then where each ends.
        self.places = zeros(2 * AT_ONCE)
        self.touched: i32 = 0
        # For the rare document that must be aligned whole.
        self.whole = Recorder(recorder.pipeline)
        self.data = NO_DATA
        self.bounds = NO_ROWS
        self.row: i64 = 0
        # The row so far.
        self.first_token: i64 = 0
        self.char_count: i32 = 0
        self.word_count: i32 = 0
        self.in_word: i32 = 0
        self.flags: i32 = 0

    def start_row(self, special: bool) -> None:
        self.room = NO_LIMIT
        self.first_token = self.total
        self.char_count = self.word_count = self.in_word = self.flags = 0

    def end_row(self, special: bool) -> None:
        if self.flags & SHIFTS:
            for token in range(self.first_token, self.total):
                self.spellings.pop(token, None)
            self.total = self.first_token
            self.start_row(special)
            start, end = self.bounds[self.row], self.bounds[self.row + 1]
            record = self.whole.record_document(padded(self.data, start, end), end - start)
            self._add_one(record, 0, record.size)
            record.release()
        self.row += 1

    def add_chunks(self, chunk: i64, stop: i64) -> None:
        while chunk < stop:
            count = self._locate(chunk, min(stop - chunk, AT_ONCE))
            self._add_records(self.spilled.items, count)
            chunk += count
            if chunk < stop and self.chunks.values[chunk] >= MISSED:
                miss, bounds = i64(self.chunks.values[chunk] & LOW_HALF), self.misses.bounds
                self._add_one(self.misses.tokens.ids, bounds.at(miss), bounds.at(miss + 1))
                chunk += 1

    def release(self) -> None:
        """Let go of the last batch."""
        self.data, self.bounds, self.spellings = NO_DATA, NO_ROWS, {}
        for column in (self.ids, self.starts, self.ends, self.words):
            if len(column.items) > MOST_KEPT:
                column.release()

    def _locate(self, first: i64, most: i64) -> i64:
        """Find the records of the chunks before the next miss, and return how many they are."""
        values = self.chunks.values
        places = self.places
        assert len(values) == CHUNKS and len(places) == 2 * AT_ONCE and most <= AT_ONCE
        for index in range(most):
            value = values[(first + index) & CHUNK_MASK]
            if value >= MISSED:
                return index
            places[index] = i32(value & PLACE_MASK)
            places[AT_ONCE + index] = i32((value + ((value ^ SPILLED) >> 32)) & PLACE_MASK)
        return most

    def _add_one(self, records: Ints, start: i64, end: i64) -> None:
        self.places[0] = i32(start)
        self.places[AT_ONCE] = i32(end)
        self._add_records(records.items, 1)

    def _make_room(self, records: vec[i32], count: i64) -> None:
        """Counting the tokens first also lets the records wait for memory together."""
        places = self.places
        assert len(places) == 2 * AT_ONCE and count <= AT_ONCE
        total = self.total
        touched: i32 = 0
        for index in range(count):
            at = i64(places[index]) & PLACE_MASK
            total += i64(records[at + TOKENS])
            touched ^= records[(i64(places[AT_ONCE + index]) - 1) & PLACE_MASK] ^ records[at]
        self.touched = touched
        if total > len(self.ids.items):
            for column in (self.ids, self.starts, self.ends, self.words):
                column.size = self.total
                column.reserve(total)

    def _add_records(self, records: vec[i32], count: i64) -> None:
        self._make_room(records, count)
        places = self.places
        ids = self.ids.items
        starts = self.starts.items
        ends = self.ends.items
        words = self.words.items
        assert len(places) == 2 * AT_ONCE and count <= AT_ONCE
        token = self.total
        for index in range(count):
            at = i64(places[index]) & PLACE_MASK
            first, stop = token, token + i64(records[at + TOKENS])
            flags = records[at + FLAGS]
            if self.one_word and records[at + WORDS] > 0:
                self.word_count -= self.in_word & flags & OPENS_PLAIN
                self.in_word = i32(flags & CLOSES_PLAIN != 0)
            chars_before, words_before = self.char_count, self.word_count
            self.char_count += records[at]
            self.word_count += records[at + WORDS]
            self.flags |= flags
            at += HEADER
            while token < stop:
                token &= PLACE_MASK
                at &= PLACE_MASK
                words[token] = records[at + 3] + words_before
                ends[token] = records[at + 2] + chars_before
                starts[token] = records[at + 1] + chars_before
                ids[token] = records[at]
                at += TOKEN_FIELDS
                token += 1
            if at < i64(places[AT_ONCE + index]):
                self._add_spellings(records, at, i64(places[AT_ONCE + index]), first)
        self.total = token

    def _add_spellings(self, record: vec[i32], at: i64, end: i64, first: i64) -> None:
        while at < end:
            stop = at + 2 + i64(record[at + 1])
            spelling = "".join([chr(record[index]) for index in range(at + 2, stop)])
            self.spellings[first + i64(record[at])] = spelling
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

    def align(self, data: memoryview, bounds_: Boxed) -> vec[i64]:
        """Put whole documents in `output`, and return the bounds of their rows."""
        bounds: vec[i64] = bounds_
        self.output.data, self.output.bounds, self.output.row = data, bounds, 0
        return self.encoder.encode(data, bounds_, False, False, (), (), NO_LIMIT, None)
