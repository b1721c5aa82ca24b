"""The simple rewrites: map characters, replace matches, strip spaces, add a prefix."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.steps.matcher import Matcher
from hfplug.engine.steps.pieces import Rewriter, Text
from hfplug.engine.tables import (
    EnsurePrefixTable,
    MapCharsTable,
    PrependTable,
    ReplaceTable,
    StripTable,
    ToBytesTable,
)

ITSELF: Final = -1


@final
class MapChars(Rewriter):
    """`index` gives 0 to keep a character, or a place in `pool`: a length, then the characters."""

    def __init__(self, table: MapCharsTable) -> None:
        self.index = CharTable(table.index)
        self.pool: vec[i32] = table.pool

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        kept = start
        for at in range(start, end):
            char = text.chars.at(at)
            entry = self.index.get(char)
            if entry == 0:
                continue
            out.copy(text, kept, at)
            kept = at + 1
            for place in range(entry + 1, entry + 1 + i64(self.pool[entry])):
                new = i64(self.pool[place])
                out.push(char if new == ITSELF else new, text.origins.at(at))
        out.copy(text, kept, end)


@final
class ToBytes(Rewriter):
    """ByteLevel's spelling, for the models that cannot read the bytes themselves."""

    def __init__(self, table: ToBytesTable) -> None:
        self.alphabet: vec[i32] = table.alphabet

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        for at in range(start, end):
            word = utf8.encode(text.chars.at(at))
            for byte in range(utf8.width_of(text.chars.at(at))):
                out.push(i64(self.alphabet[word >> 8 * byte & 0xFF]), text.origins.at(at))


@final
class Replace(Rewriter):
    def __init__(self, table: ReplaceTable) -> None:
        self.matcher = Matcher(table.matcher)
        self.content: vec[i32] = table.content

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        self.matcher.look_ahead(text.chars.items, start, end)
        at = start
        while at < end:
            begin, stop = self.matcher.search(text.chars.items, start, at, end)
            out.copy(text, at, begin)
            if begin < stop:
                for char in self.content:
                    out.push(i64(char), text.origins.at(stop - 1))
            at = stop


@final
class Strip(Rewriter):
    def __init__(self, table: StripTable) -> None:
        self.spaces = CharTable(table.spaces)
        self.left: bool = table.left
        self.right: bool = table.right

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        while self.left and not resumed and start < end and self.spaces.get(text.chars.at(start)):
            start += 1
        while self.right and start < end and self.spaces.get(text.chars.at(end - 1)):
            end -= 1
        out.copy(text, start, end)


@final
class Prepend(Rewriter):
    """The normalizer: it adds its text whatever the piece starts with."""

    def __init__(self, table: PrependTable) -> None:
        self.content: vec[i32] = table.content

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        if not resumed:
            for char in self.content:
                out.push(i64(char), text.origins.at(start))
        out.copy(text, start, end)


@final
class EnsurePrefix(Rewriter):
    """The prefix space of Metaspace and ByteLevel, which is never doubled."""

    def __init__(self, table: EnsurePrefixTable) -> None:
        self.char: i64 = table.char
        self.first_only: bool = table.first_only

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        origin = text.origins.at(start)
        if text.chars.at(start) != self.char and (origin == 0 or not self.first_only):
            out.push(self.char, origin)
        out.copy(text, start, end)
