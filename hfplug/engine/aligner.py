"""Tokens with their character offsets and word numbers.

Documents go through the steps whole, since those give the offsets. Only the model's work is
remembered: `known` maps a piece to its record, which lies right after it in the map's pool: the
number of tokens, and then each one's id, start and end within the piece.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Boxed, Ints
from hfplug.engine.lookup.word_map import HEADER, empty_word_map
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.steps.pieces import PLAIN, SPAN_FIELDS, Text

MOST_REMEMBERED: Final = 1 << 22  # numbers; then the memory starts over
FIELDS: Final = 3


@final
class Aligned:
    def __init__(self, expected: i64) -> None:
        self.ids = Ints()
        self.starts = Ints()
        self.ends = Ints()
        self.words = Ints()
        self.row_ends = Ints()
        self.spellings: dict[int, str] = {}
        self.row_ends.push(0)
        for column in (self.ids, self.starts, self.ends, self.words):
            column.reserve(expected)

    def push(self, token: i64, text: Text, start: i64, end: i64, word: i64) -> None:
        self.ids.push(token)
        self.starts.push(text.origins.at(start))
        self.ends.push(text.origins.at(end - 1) + 1)
        self.words.push(word)


@final
class Aligner:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.tokens = Tokens(True)
        self.known = empty_word_map(0)

    def align(self, data: bytes, bounds_: Boxed) -> Aligned:
        bounds: vec[i64] = bounds_
        out = Aligned(len(data) // 4)
        for row in range(len(bounds) - 1):
            self._add_row(data, bounds[row], bounds[row + 1], out)
            out.row_ends.push(out.ids.size)
            self.pipeline.tidy(bounds[row + 1] - bounds[row])
        return out

    def _add_row(self, data: bytes, first: i64, last: i64, out: Aligned) -> None:
        pieces = self.pipeline.prepare(data, first, last, False)
        text = pieces.text
        spans = pieces.spans
        word: i64 = 0
        for at in range(0, spans.size, SPAN_FIELDS):
            start = spans.at(at)
            end = spans.at(at + 1)
            if spans.at(at + 2) != PLAIN:
                out.spellings[out.ids.size] = text.string(start, end)
                out.push(spans.at(at + 2), text, start, end, word)
            elif start < end:
                self._add_piece(text, start, end, word, out)
            word += i64(start < end)

    def _add_piece(self, text: Text, start: i64, end: i64, word: i64, out: Aligned) -> None:
        record = self.known.get(text.chars.items, start, end)
        if record < 0:
            record = self._remember(text.chars.items, start, end)
        records = self.known.pool
        for at in range(record + 1, record + 1 + FIELDS * records.at(record), FIELDS):
            token = records.at(at)
            first = start + records.at(at + 1)
            last = start + records.at(at + 2)
            if token == self.pipeline.model.spelled_as_found:
                out.spellings[out.ids.size] = text.string(first, last)
            out.push(token, text, first, last, word)

    def _remember(self, chars: vec[i32], start: i64, end: i64) -> i64:
        if self.known.pool.size > MOST_REMEMBERED:
            self.known = empty_word_map(0)
        tokens = self.tokens
        queue = self.pipeline.queue
        as_bytes = self.pipeline.model.reads_bytes
        queue.clear()
        queue.add(chars, start, end, as_bytes)
        self.pipeline.encode_queue(tokens)
        # The units are spent, so each gives way to the number of its character.
        places = queue.units
        place: i64 = -1
        for at in range(places.size):
            place += i64(not (as_bytes and utf8.is_continuation(places.at(at))))
            places.put(at, place)
        records = self.known.pool
        record = self.known.setdefault(chars, start, end, records.size + HEADER + end - start)
        records.push(tokens.ids.size)
        for index in range(tokens.ids.size):
            records.push(tokens.ids.at(index))
            records.push(places.at(tokens.starts.at(index)))
            records.push(places.at(tokens.ends.at(index) - 1) + 1)
        return record
