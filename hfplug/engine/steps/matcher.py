"""Run a regular expression that hfplug.tables has made into a deterministic automaton.

Characters fall into classes, and the last class stands for the edge of the text. A state is the
offset of its row in `moves`; state 0 is dead. A move holds the next state, and in its lowest bit
whether a match ends *before* the character. Deciding one character late is what allows lookahead.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64, u8

from hfplug.engine.ints import Table
from hfplug.engine.lookup.char_table import CharTable


@final
class Matcher:
    def __init__(self, table: Table) -> None:
        self.classes = CharTable(table["classes"])
        self.moves: vec[i32] = table["moves"]
        self.starts: vec[i32] = table["starts"]  # by the class of the character before
        self.openers: vec[u8] = table["openers"]  # the classes at which a match may begin
        self.edge: i64 = len(self.starts) - 1

    def search(self, chars: vec[i32], start: i64, at: i64, end: i64) -> tuple[i64, i64]:
        """The first match from `at` on in the piece from `start` to `end`, or `end` twice."""
        classes = self.classes
        moves = self.moves
        while at < end:
            if self.openers[classes.get(i64(chars[at]))]:
                before = self.edge if at == start else classes.get(i64(chars[at - 1]))
                state = i64(self.starts[before])
                index = stop = at
                while index < end and state != 0:
                    move = i64(moves[state + classes.get(i64(chars[index]))])
                    stop += (index - stop) & -(move & 1)
                    state = move >> 1
                    index += 1
                if moves[state + self.edge] & 1:
                    stop = end
                if stop > at:
                    return at, stop
            at += 1
        return end, end
