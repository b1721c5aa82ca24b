"""A pattern as places at which a backtracking matcher can stand, and its classes of characters."""

from dataclasses import dataclass

import numpy as np

from hfplug.errors import UnsupportedError
from hfplug.tables.charsets import CharSet, run_starts, runs_table
from hfplug.tables.regex.nodes import Choice, Look, LookAhead, Node, Repeat, Sequence
from hfplug.tables.regex.parser import parse

MATCH = 0  # the place at which the pattern, or a look-ahead, has matched
MAX_PLACES = 4000
MAX_MOVES = 200_000
MAX_LOOK_AHEADS = 3


@dataclass(frozen=True)
class Answer:
    """The test of a look-ahead, whose answer is known beforehand: a bit of a number."""

    bit: int
    negated: bool


Test = CharSet | Look | Answer | None


class Places:
    """Each place has a test, or None for a fork, and the places that follow, best first."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.places: list[tuple[Test, list[int]]] = [(None, [])]
        self.look_aheads: dict[Node, int] = {}  # the entry of each
        self.entry = self._link(parse(pattern), MATCH)

        tests = {
            place: test
            for place, (test, _) in enumerate(self.places)
            if isinstance(test, CharSet | Look)
        }
        sets = {test.chars if isinstance(test, Look) else test for test in tests.values()}
        starts = run_starts(sets)
        memberships = np.array([chars.holds(starts) for chars in (CharSet(), *sets)])
        _, examples, classes = np.unique(
            np.packbits(memberships, axis=0), axis=1, return_index=True, return_inverse=True
        )
        self.classes = runs_table(starts, classes.ravel())
        self.edge = len(examples)  # the class of the text's two ends
        held = {chars: chars.holds(starts[examples]).tolist() for chars in sets}
        self.passes = {
            place: [*held[test.chars], test.at_edge]
            if isinstance(test, Look)
            else [*held[test], False]
            for place, test in tests.items()
        }
        self.looks_behind = any(isinstance(test, Look) and test.behind for test in tests.values())

    def too_large(self) -> UnsupportedError:
        return UnsupportedError(f"the pattern {self.pattern!r}, whose automaton is too large")

    def is_open(self, place: int, before: int, kind: int, answers: int) -> bool:
        """Whether a place that takes no character can be passed between these two classes."""
        test = self.places[place][0]
        if isinstance(test, Look):
            return bool(self.passes[place][before if test.behind else kind])
        return not isinstance(test, Answer) or bool(answers & test.bit) != test.negated

    def _add(self, test: Test, following: list[int]) -> int:
        if len(self.places) == MAX_PLACES or len(self.look_aheads) > MAX_LOOK_AHEADS:
            raise self.too_large()
        self.places.append((test, following))
        return len(self.places) - 1

    def _link(self, node: Node, then: int) -> int:
        """The place that matches `node` and goes on at `then`."""
        match node:
            case Sequence(items):
                for item in reversed(items):
                    then = self._link(item, then)
                return then
            case Choice(options):
                return self._add(None, [self._link(option, then) for option in options])
            case Repeat(item, least, most, greedy):
                place = then
                for _ in range(1 if most is None else most - least):
                    fork = self._add(None, [])
                    again = self._link(item, fork if most is None else place)
                    self.places[fork][1].extend((again, then) if greedy else (then, again))
                    place = fork
                for _ in range(least):
                    place = self._link(item, place)
                return place
            case LookAhead(item, negated):
                if item not in self.look_aheads:
                    self.look_aheads[item] = self._link(item, MATCH)
                return self._add(Answer(1 << list(self.look_aheads).index(item), negated), [then])
        return self._add(node, [then])
