"""Find added tokens: leftmost, then longest. A match that is rejected is not tried shorter."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Ints
from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.steps.pieces import PLAIN, Splitter, Text, push_span
from hfplug.engine.tables import AddedTokensTable

SINGLE_WORD: Final = 1
LSTRIP: Final = 2
RSTRIP: Final = 4
IGNORED: Final = 8

# The bits of `kinds`.
SPACE: Final = 1
WORD: Final = 2
OPENER: Final = 4


@final
class AddedTokens(Splitter):
    def __init__(self, table: AddedTokensTable) -> None:
        self.trie = Trie(table.trie)  # gives an index into `ids` and `flags`
        self.ids: vec[i32] = table.ids
        self.flags: vec[i32] = table.flags
        self.kinds = CharTable(table.kinds)

    def split(self, text: Text, start: i64, end: i64, out: Ints) -> None:
        chars = text.chars.items
        done = start
        at = start
        while at < end:
            if not self._is(OPENER, chars, at):
                at += 1
                continue
            token, stop = self.trie.longest(ROOT, chars, at, end)
            if token == ABSENT:
                at += 1
                continue
            begin = at
            at = stop  # not after `rstrip`: the next match may lie in the stripped space
            flags = i64(self.flags[token])
            if flags & IGNORED:
                continue
            if flags & SINGLE_WORD and (
                (begin > start and self._is(WORD, chars, begin - 1))
                or (stop < end and self._is(WORD, chars, stop))
            ):
                continue
            if flags & LSTRIP:
                begin = max(begin, done)
                while begin > done and self._is(SPACE, chars, begin - 1):
                    begin -= 1
            if flags & RSTRIP:
                stop = max(stop, done)
                while stop < end and self._is(SPACE, chars, stop):
                    stop += 1
            push_span(out, done, begin, PLAIN)
            push_span(out, begin, stop, i64(self.ids[token]))
            done = stop
        push_span(out, done, end, PLAIN)

    def _is(self, kind: i64, chars: vec[i32], index: i64) -> bool:
        return self.kinds.get(i64(chars[index])) & kind != 0
