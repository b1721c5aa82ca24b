"""Run a regular expression that hfplug.tables has made into a deterministic automaton.

Characters fall into classes. A state is the offset of its row in `moves`; state 0 is dead. A move
holds the next state, and in its lowest bit whether a match ends *before* the character. Deciding
one character late allows a look-ahead at one character.

Longer look-aheads are answered first, by a second automaton that reads the piece `backward`. What
it finds at a position is added to the class of the character there.
"""

from typing import Final, final

from librt.vecs import append, extend, vec
from mypy_extensions import i32, i64, u8

from hfplug.engine.ints import Ints
from hfplug.engine.lookup.char_table import BASIC_PLANE, CharTable, clamp
from hfplug.engine.tables import MatcherTable

DEAD: Final = 0


def _by_character(by_class: vec[u8], classes: CharTable) -> vec[u8]:
    flags = vec[u8]()
    for run in range(1, len(classes.edges) + 1):
        stop = i64(classes.edges[run]) if run < len(classes.edges) else i64(BASIC_PLANE)
        size = min(stop, BASIC_PLANE) - len(flags)
        flags = extend(flags, vec[u8]([by_class[i64(classes.values[run - 1])]] * size))
    return append(flags, 1)


@final
class Matcher:
    def __init__(self, table: MatcherTable) -> None:
        self.classes = CharTable(table.classes)
        self.moves: vec[i32] = table.moves
        self.starts: vec[i32] = table.starts  # by the class of the character before
        self.edge: i64 = table.edge  # the column of `moves` for the piece's end
        self.backward: vec[i32] = table.backward
        self.answers = Ints()
        # Whether a match may begin at a character. The last entry is for all beyond the plane.
        self.openers = _by_character(table.openers, self.classes)

    def look_ahead(self, chars: vec[i32], start: i64, end: i64) -> None:
        """Call this for each piece, before searching it."""
        backward = self.backward
        if len(backward) == 0:
            return
        self.answers.release()
        answers = self.answers.reserve(end - start)
        state = i64(backward[self.classes.get(i64(chars[end - 1]))]) >> 16
        at = end - 1
        while at >= start:
            move = i64(backward[state + self._class_before(chars, start, at)])
            answers[at - start] = i32(move & 0xFFFF)
            state = move >> 16
            at -= 1

    def search(self, chars: vec[i32], start: i64, at: i64, end: i64) -> tuple[i64, i64]:
        """The first match from `at` on in the piece from `start` to `end`, or `end` twice."""
        openers = self.openers
        assert len(openers) == BASIC_PLANE + 1
        for begin in range(at, end):
            if openers[clamp(i64(chars[begin]))]:
                stop = self._match(chars, start, begin, end)
                if stop >= begin:
                    return begin, stop
        return end, end

    def first_state(self) -> i64:
        """At the start of a piece."""
        return i64(self.starts[len(self.starts) - 1])

    def after(self, state: i64, char: i64) -> i64:
        """The next state, for a pattern with no long look-ahead."""
        return i64(self.moves[state + self.classes.get(char)]) >> 1

    def matches_at_end(self, state: i64) -> bool:
        return self.moves[state + self.edge] & 1 != 0

    def _class_before(self, chars: vec[i32], start: i64, at: i64) -> i64:
        if at == start:
            return len(self.starts) - 1
        return self.classes.get(i64(chars[at - 1]))

    def _match(self, chars: vec[i32], start: i64, at: i64, end: i64) -> i64:
        """Where a match from `at` ends, or -1."""
        classes = self.classes
        moves = self.moves
        looks_ahead = len(self.backward) > 0
        state = i64(self.starts[self._class_before(chars, start, at)])
        best: i64 = -1
        for index in range(at, end):
            if looks_ahead:
                state += self.answers.at(index - start)
            move = i64(moves[state + classes.get(i64(chars[index]))])
            best = max(best, index | ((move & 1) - 1))
            state = move >> 1
            if state == DEAD:
                return best
        return end if self.matches_at_end(state) else best
