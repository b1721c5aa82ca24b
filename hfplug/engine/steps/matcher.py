"""Run a regular expression that hfplug.tables has made into a deterministic automaton.

Characters fall into classes, and the last class stands for the edge of the text. A state is the
offset of its row in `moves`; state 0 is dead. A move holds the next state, and in its lowest bit
whether a match ends *before* the character. Deciding one character late is what allows lookahead.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64, u8

from hfplug.engine.lookup.char_table import BASIC_PLANE, CharTable, clamp
from hfplug.engine.tables import MatcherTable


@final
class Matcher:
    def __init__(self, table: MatcherTable) -> None:
        self.classes = CharTable(table.classes)
        self.moves: vec[i32] = table.moves
        self.starts: vec[i32] = table.starts  # by the class of the character before
        self.edge: i64 = len(self.starts) - 1
        # Whether a match may begin at a character. The last entry is for all beyond the plane.
        openers: vec[u8] = table.openers
        self.openers = vec[u8]([1] * (BASIC_PLANE + 1))
        for char in range(i64(BASIC_PLANE)):
            self.openers[char] = openers[self.classes.get(char)]

    def search(self, chars: vec[i32], start: i64, at: i64, end: i64) -> tuple[i64, i64]:
        """The first match from `at` on in the piece from `start` to `end`, or `end` twice."""
        openers = self.openers
        assert len(openers) == BASIC_PLANE + 1
        for begin in range(at, end):
            if openers[clamp(i64(chars[begin]))]:
                stop = self._match(chars, start, begin, end)
                if stop > begin:
                    return begin, stop
        return end, end

    def _match(self, chars: vec[i32], start: i64, at: i64, end: i64) -> i64:
        classes = self.classes
        moves = self.moves
        before = self.edge if at == start else classes.get(i64(chars[at - 1]))
        state = i64(self.starts[before])
        best = at
        for index in range(at, end):
            move = i64(moves[state + classes.get(i64(chars[index]))])
            best = max(best, index & -(move & 1))
            state = move >> 1
            if state == 0:
                return best
        return end if moves[state + self.edge] & 1 else best
