"""A chunk's *record*: its tokens, with offsets and word numbers that count from its start.

    | characters | words | flags | tokens | id, start, end and word of each token | spellings |

A spelling is a token's number, a length, and so many characters.
"""

from typing import Final, final

from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Ints
from hfplug.engine.misses import Misses
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.steps.pieces import PLAIN, SPAN_FIELDS, Text, push_span

CHARS: Final = 0
WORDS: Final = 1
FLAGS: Final = 2
TOKENS: Final = 3
HEADER: Final = 4
EARLY_FIELDS: Final = 3  # of the header, which are known before the model runs
TOKEN_FIELDS: Final = 4

OPENS_PLAIN: Final = 1  # the chunk's first piece is not an added token
CLOSES_PLAIN: Final = 2  # nor is its last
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
        self.headers = Ints()  # the early fields of each chunk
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
            origins[at] -= i32(continued)  # `Pieces.load` counts continued text from 1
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
        for header in range(0, self.headers.size, EARLY_FIELDS):
            words = self.headers.at(header + WORDS)
            first = self.placed.bounds.at(piece)
            records.extend(self.headers.items, header, header + EARLY_FIELDS)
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
        self.spellings.release()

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
