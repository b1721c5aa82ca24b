"""SentencePiece's character map, applied as `tokenizers` applies it.

A grapheme under 6 bytes is replaced whole by the entry for its *shortest* prefix. Other graphemes
go character by character. The map is a Darts double array over UTF-8 bytes, whose leaves point at
zero-terminated replacements.
"""

from typing import Final, final

from librt.strings import read_u32_le
from librt.vecs import vec
from mypy_extensions import i32, i64, u32

from hfplug.engine import utf8
from hfplug.engine.ints import zeros
from hfplug.engine.lookup.char_table import BASIC_PLANE, CharTable, clamp
from hfplug.engine.steps.graphemes import CONTROL, JOINING, PREPEND, grapheme_end
from hfplug.engine.steps.pieces import Pieces, Rewriter, Text, resolve_changes
from hfplug.engine.tables import PrecompiledTable

SHORT_GRAPHEME: Final = 5
LABEL_MASK: Final = 1 << 31 | 0xFF
VALUE_MASK: Final = (1 << 31) - 1
HAS_LEAF: Final = 1 << 8
NO_KEY: Final = -1
LONGER_KEYS: Final = -2


def _offset(unit: i64) -> i64:
    return unit >> 10 << ((unit & 1 << 9) >> 6)


@final
class Precompiled(Rewriter):
    def __init__(self, table: PrecompiledTable) -> None:
        self.units: vec[u32] = table.units
        self.replacements = bytes(table.replacements) + bytes(4)
        self.kinds = CharTable(table.kinds)
        self.forgot_deletion = False
        # A text of characters that have no entry, and join no grapheme, stays as it is.
        self.inert = zeros(BASIC_PLANE + 1)
        char = vec[i32]([0])
        for code in range(i64(BASIC_PLANE)):
            char[0] = i32(code)
            is_alone = self.kinds.get(code) & (JOINING | PREPEND | CONTROL) == 0
            self.inert[code] = i32(is_alone and self._find(char, 0, 1) < 0)

    def apply(self, pieces: Pieces) -> None:
        self.forgot_deletion = False
        super().apply(pieces)
        pieces.shifts |= self.forgot_deletion

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        chars = text.chars.items
        first = out.size()
        changed = False
        for at in range(start, end):
            changed |= self.inert[clamp(i64(chars[at]))] == 0
        if not changed:
            out.copy(text, start, end)
            return
        at = start
        while at < end:
            stop = grapheme_end(self.kinds, chars, at, end)
            entry: i64 = NO_KEY
            if _is_short_cluster(chars, at, stop):
                entry = self._find(chars, at, stop)
            if entry >= 0:
                self._replace(entry, stop - at, out, first)
            else:
                for index in range(at, stop):
                    entry = self._find(chars, index, index + 1)
                    if entry >= 0:
                        self._replace(entry, 1, out, first)
                    else:
                        out.push(i64(chars[index]), 0)
            at = stop
        resolve_changes(text, start, out, first)

    def starts_a_key(self, char: i64) -> bool:
        return self._find(vec[i32]([i32(char)]), 0, 1) != NO_KEY

    def _find(self, chars: vec[i32], start: i64, end: i64) -> i64:
        """Where the replacement for the shortest prefix is, or NO_KEY, or LONGER_KEYS."""
        node = _offset(i64(self.units[0]))
        for index in range(start, end):
            word = utf8.encode(i64(chars[index]))
            if word == 0:
                return NO_KEY
            while word != 0:
                node ^= word & 0xFF
                unit = i64(self.units[node])
                if unit & LABEL_MASK != word & 0xFF:
                    return NO_KEY
                node ^= _offset(unit)
                if unit & HAS_LEAF:
                    return i64(self.units[node]) & VALUE_MASK
                word >>= 8
        return LONGER_KEYS

    def _replace(self, entry: i64, replaced: i64, out: Text, first: i64) -> None:
        written: i64 = 0
        while self.replacements[entry] != 0:
            char, width = utf8.decode(i64(read_u32_le(self.replacements, entry)))
            out.push(char, i64(written >= replaced))
            written += 1
            entry += width
        # At the start of a piece, `tokenizers` forgets a deletion, and later offsets shift.
        last = out.size() - 1
        if written < replaced and last >= first:
            out.origins.put(last, out.origins.at(last) + written - replaced)
        elif written < replaced:
            self.forgot_deletion = True


def _is_short_cluster(chars: vec[i32], start: i64, end: i64) -> bool:
    if end - start == 1:
        return False
    size: i64 = 0
    for index in range(start, end):
        size += utf8.width_of(i64(chars[index]))
    return size <= SHORT_GRAPHEME
