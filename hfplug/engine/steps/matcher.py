"""Run a regular expression that hfplug.tables has made into a deterministic automaton.

Characters fall into classes, and the last class stands for the edge of the text. A state is the
offset of its row in `moves`; state 0 is dead. A move holds the next state, and in its lowest bit
whether a match ends *before* the character. Deciding one character late is what allows lookahead.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Table
from hfplug.engine.lookup.char_table import CharTable


@final
class Matcher:
    def __init__(self, table: Table) -> None:
        self.classes = CharTable(table["classes"])
        self.moves: vec[i32] = table["moves"]
        self.starts: vec[i32] = table["starts"]  # by the class of the character before
        self.edge: i64 = len(self.starts) - 1

    def match(self, chars: vec[i32], start: i64, at: i64, end: i64) -> i64:
        """The end of the match at `at` in the piece from `start` to `end`, or `at` for none."""
        classes = self.classes
        before = self.edge if at == start else classes.get(i64(chars[at - 1]))
        state = i64(self.starts[before])
        best = at
        for index in range(at, end):
            move = i64(self.moves[state + classes.get(i64(chars[index]))])
            if move & 1:
                best = index
            state = move >> 1
            if state == 0:
                return best
        return end if self.moves[state + self.edge] & 1 else best
