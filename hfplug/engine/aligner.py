"""Tokens with their character offsets and word numbers.

This is the encoder's own loop with a cache of its own, which holds records in the place of ids.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.cache import Cache
from hfplug.engine.chunks import CHUNK_MASK, CHUNKS, MISSED, SPILLED, Chunks
from hfplug.engine.cutter import Cutter
from hfplug.engine.encoder import NO_DATA, NO_ROWS, Encoder, padded
from hfplug.engine.ints import LOW_HALF, Boxed, Ints, zeros
from hfplug.engine.output import NO_LIMIT, Output
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.records import (
    CHARS,
    CLOSES_PLAIN,
    FLAGS,
    HEADER,
    OPENS_PLAIN,
    SHIFTS,
    TOKEN_FIELDS,
    TOKENS,
    WORDS,
    Recorder,
)
from hfplug.engine.tables import Tables

AT_ONCE: Final = 256  # records
MOST_KEPT: Final = 1 << 20  # room for tokens, from one call to the next
PLACE_MASK: Final = (1 << 31) - 1  # shows the C compiler that an index is not negative


@final
class AlignedOutput(Output):
    """Lays the chunks' records end to end. The first `total` items of each column count."""

    def __init__(self, chunks: Chunks, spilled: Ints, recorder: Recorder, one_word: bool) -> None:
        super().__init__(chunks, spilled, recorder)
        self.one_word = one_word  # whether only added tokens end a word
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
        self.in_word: i32 = 0  # 1 if the next plain piece continues the last word
        self.flags: i32 = 0

    def start_row(self, special: bool) -> None:
        self.room = NO_LIMIT
        self.first_token = self.total
        self.char_count = self.word_count = self.in_word = self.flags = 0

    def end_row(self, special: bool) -> None:
        if self.flags & SHIFTS:  # start over, with the document as one chunk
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
            self.char_count += records[at + CHARS]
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
