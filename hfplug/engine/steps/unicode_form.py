"""NFC, NFD, NFKC and NFKD: decompose, put the marks in order, and perhaps compose."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.perfect_map import PerfectMap
from hfplug.engine.steps.pieces import Rewriter, Text, resolve_changes
from hfplug.engine.tables import UnicodeFormTable

CLASS_MASK: Final = 0xFF
COMBINES: Final = 0x100  # it may move past the character before it, or fuse with it
CHANGES: Final = 0x200  # it is not in this form by itself


@final
class UnicodeForm(Rewriter):
    def __init__(self, table: UnicodeFormTable) -> None:
        self.traits = CharTable(table.traits)  # the combining class, COMBINES and CHANGES
        self.index = CharTable(table.decompositions.index)  # laid out as in MapChars
        self.pool: vec[i32] = table.decompositions.pool
        self.composes: bool = table.composes
        self.composites = PerfectMap(table.composites)

    def rewrite(self, text: Text, start: i64, end: i64, out: Text, resumed: bool) -> None:
        traits: i64 = 0
        for at in range(start, end):
            traits |= self.traits.get(text.chars.at(at))
        if traits == 0:
            out.copy(text, start, end)
            return
        first = out.size()
        self._decompose(text, start, end, out)
        self._order_marks(out, first)
        if self.composes:
            self._compose(out, first)
        resolve_changes(text, start, out, first)

    def _class_at(self, text: Text, index: i64) -> i64:
        return self.traits.get(text.chars.at(index)) & CLASS_MASK

    def _decompose(self, text: Text, start: i64, end: i64, out: Text) -> None:
        for at in range(start, end):
            entry = self.index.get(text.chars.at(at))
            if entry == 0:
                out.push(text.chars.at(at), 0)
                continue
            for part in range(i64(self.pool[entry])):
                out.push(i64(self.pool[entry + 1 + part]), i64(part > 0))

    def _order_marks(self, out: Text, at: i64) -> None:
        while at < out.size():
            end = at
            previous: i64 = 0
            ordered = True
            while end < out.size() and self._class_at(out, end) != 0:
                ordered = ordered and previous <= self._class_at(out, end)
                previous = self._class_at(out, end)
                end += 1
            if not ordered:
                self._sort(out, at, end)
            at = end + 1

    def _sort(self, out: Text, start: i64, end: i64) -> None:
        marks = [
            (self._class_at(out, at), at, out.chars.at(at), out.origins.at(at))
            for at in range(start, end)
        ]
        for _, _, char, change in sorted(marks):
            out.chars.put(start, char)
            out.origins.put(start, change)
            start += 1

    def _compose(self, out: Text, first: i64) -> None:
        kept = first
        starter: i64 = ABSENT
        blocking: i64 = -1  # the class of the last mark kept since the starter
        for at in range(first, out.size()):
            char = out.chars.at(at)
            change = out.origins.at(at)
            combining = self._class_at(out, at)
            if starter != ABSENT and blocking < combining:
                composite = self.composites.get(out.chars.at(starter), char)
                if composite != ABSENT:
                    out.chars.put(starter, composite)
                    out.origins.put(starter, out.origins.at(starter) + change - 1)
                    continue
            if combining == 0:
                starter = kept
                blocking = -1
            else:
                blocking = combining
            out.chars.put(kept, char)
            out.origins.put(kept, change)
            kept += 1
        out.resize(kept)
