"""A text on its way to the model, and the two kinds of step that work on it.

`Pieces.spans` holds three numbers for each piece: its start and end in `Pieces.text`, and the id of
the added token that it is, or PLAIN. Steps leave added tokens alone.
"""

from typing import Final, final

from librt.strings import read_u32_le
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Ints

PLAIN: Final = -1
SPAN_FIELDS: Final = 3


@final
class Text:
    """Characters, each with the position in the original text that it came from."""

    def __init__(self) -> None:
        self.chars = Ints()
        self.origins = Ints()

    def size(self) -> i64:
        return self.chars.size

    def resize(self, size: i64) -> None:
        self.chars.size = size
        self.origins.size = size

    def push(self, char: i64, origin: i64) -> None:
        self.chars.push(char)
        self.origins.push(origin)

    def copy(self, other: "Text", start: i64, end: i64) -> None:
        size = self.size()
        chars = self.chars.reserve(size + end - start)
        origins = self.origins.reserve(size + end - start)
        other_chars = other.chars.items
        other_origins = other.origins.items
        for index in range(start, end):
            chars[size] = other_chars[index]
            origins[size] = other_origins[index]
            size += 1
        self.resize(size)

    def string(self, start: i64, end: i64) -> str:
        return "".join([chr(self.chars.at(index)) for index in range(start, end)])

    def release(self) -> None:
        self.chars.release()
        self.origins.release()


@final
class Pieces:
    def __init__(self) -> None:
        self.text = Text()
        self.spans = Ints()
        self.spare_text = Text()
        self.spare_spans = Ints()
        self.continued = False
        self.loaded: i64 = 0  # the characters of the original text
        # Whether a step met a case in which `tokenizers` moves the offsets of text beyond a cut.
        self.shifts = False

    def load(self, data: bytes, start: i64, end: i64, continued: bool) -> None:
        """Start over with one piece. `data` has three bytes to spare after `end`.

        Continued text follows a safe cut, so none of it has the origin 0.
        """
        text = self.text
        text.resize(0)
        chars = text.chars.reserve(end - start)
        origins = text.origins.reserve(end - start)
        size: i64 = 0
        while start < end:
            char = i64(read_u32_le(data, start))
            width: i64 = 1
            if char & 0x80:
                char, width = utf8.decode(char)
            else:
                char &= 0x7F
            chars[size] = i32(char)
            origins[size] = i32(size + i64(continued))
            size += 1
            start += width
        text.resize(size)
        self.continued = continued
        self.loaded = size
        self.shifts = False
        self.spans.size = 0
        push_span(self.spans, 0, size, PLAIN)

    def load_each(self, limit: i64) -> None:
        """Start over with a piece for each code point below `limit`."""
        self.text.resize(0)
        self.spans.size = 0
        for char in range(limit):
            self.text.push(char, char)
            push_span(self.spans, char, char + 1, PLAIN)

    def release(self) -> None:
        self.text.release()
        self.spare_text.release()
        self.spans.release()
        self.spare_spans.release()


def push_span(spans: Ints, start: i64, end: i64, token: i64) -> None:
    """Add a piece, unless it is empty."""
    if start < end:
        push_any_span(spans, start, end, token)


def push_any_span(spans: Ints, start: i64, end: i64, token: i64) -> None:
    size = spans.size
    items = spans.reserve(size + SPAN_FIELDS)
    items[size] = i32(start)
    items[size + 1] = i32(end)
    items[size + 2] = i32(token)
    spans.size = size + SPAN_FIELDS


class Step:
    def apply(self, pieces: Pieces) -> None:
        raise NotImplementedError


class Splitter(Step):
    """A step that divides pieces and keeps their characters."""

    def split(self, text: Text, start: i64, end: i64, out: Ints) -> None:
        raise NotImplementedError

    def apply(self, pieces: Pieces) -> None:
        spans = pieces.spans
        out = pieces.spare_spans
        out.size = 0
        for at in range(0, spans.size, SPAN_FIELDS):
            if spans.at(at + 2) == PLAIN:
                self.split(pieces.text, spans.at(at), spans.at(at + 1), out)
            else:
                push_span(out, spans.at(at), spans.at(at + 1), spans.at(at + 2))
        pieces.spans = out
        pieces.spare_spans = spans


class Rewriter(Step):
    """A step that changes the characters of each piece."""

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        """Append the new piece to `out`. A resumed piece began before a safe cut."""
        raise NotImplementedError

    def apply(self, pieces: Pieces) -> None:
        spans = pieces.spans
        text = pieces.text
        out = pieces.spare_text
        out.resize(0)
        for at in range(0, spans.size, SPAN_FIELDS):
            start = spans.at(at)
            end = spans.at(at + 1)
            spans.put(at, out.size())
            if spans.at(at + 2) != PLAIN:
                out.copy(text, start, end)
            elif start < end:
                self.rewrite(text, start, end, out, pieces.continued and at == 0)
            spans.put(at + 1, out.size())
        pieces.text = out
        pieces.spare_text = text


def resolve_changes(text: Text, start: i64, out: Text, first: i64) -> None:
    """Turn the origins of `out` from `first` on, which hold changes, into real origins.

    This is how `tokenizers` aligns text: a character with change 1 is inserted, and one with
    change -n replaces the next character of `text` and swallows n more.
    """
    cursor = start
    for index in range(first, out.size()):
        change = out.origins.at(index)
        if change > 0:
            out.origins.put(index, text.origins.at(max(cursor - 1, start)))
        else:
            out.origins.put(index, text.origins.at(cursor))
            cursor += 1 - change
