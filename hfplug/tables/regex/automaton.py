"""Compile a pattern to the smallest deterministic automaton that finds Oniguruma's matches.

A state is the ordered list of the places at which a backtracking matcher could still go on. When
one of them matches, those behind it are dropped: that is all that priority means.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine.tables import CharRuns, MatcherTable
from hfplug.errors import UnsupportedError
from hfplug.tables.charsets import Array, CharSet, run_starts, runs_table
from hfplug.tables.regex.nodes import Choice, Look, Node, Repeat, Sequence
from hfplug.tables.regex.parser import parse

DEAD = 0
MATCH = 0  # the place at which the pattern has matched
MAX_PLACES = 4000
MAX_MOVES = 200_000

State = tuple[tuple[int, ...], int]  # the places, and the class of the character before


@dataclass(frozen=True)
class Automaton:
    """`after` and `matched` are indexed by state and class. The last class is the text's edge."""

    classes: CharRuns
    starts: Array  # by the class of the character before
    after: Array
    matched: Array  # whether a match ends before that character

    def table(self) -> MatcherTable:
        width = len(self.starts)
        openers = to_vec((self.after[self.starts] != DEAD).any(axis=0), np.uint8)
        moves = to_vec((self.after * width << 1 | self.matched).ravel())
        return MatcherTable(self.classes, to_vec(self.starts * width), openers, moves)


@lru_cache(maxsize=64)
def compile_pattern(pattern: str) -> Automaton:
    return _minimized(_Compiler(pattern).determinize())


class _Compiler:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        # Each place has a test, or None for a fork, and the places that follow, best first.
        self.places: list[tuple[CharSet | Look | None, list[int]]] = [(None, [])]
        self.entry = self.link(parse(pattern), MATCH)

        tests = {place: test for place, (test, _) in enumerate(self.places) if test}
        sets = {test.chars if isinstance(test, Look) else test for test in tests.values()}
        starts = run_starts(sets)
        memberships = np.array([chars.holds(starts) for chars in sets])
        _, examples, classes = np.unique(
            np.packbits(memberships, axis=0), axis=1, return_index=True, return_inverse=True
        )
        self.classes = runs_table(starts, classes.ravel())
        self.edge = len(examples)
        held = {chars: chars.holds(starts[examples]).tolist() for chars in sets}
        self.passes = {
            place: [*held[test.chars], test.at_edge]
            if isinstance(test, Look)
            else [*held[test], False]
            for place, test in tests.items()
        }
        self.looks_behind = any(isinstance(test, Look) and test.behind for test in tests.values())

    def refuse(self) -> UnsupportedError:
        return UnsupportedError(f"the pattern {self.pattern!r}, whose automaton is too large")

    def add(self, test: CharSet | Look | None, following: list[int]) -> int:
        if len(self.places) == MAX_PLACES:
            raise self.refuse()
        self.places.append((test, following))
        return len(self.places) - 1

    def link(self, node: Node, then: int) -> int:
        """The place that matches `node` and goes on at `then`."""
        match node:
            case Sequence(items):
                for item in reversed(items):
                    then = self.link(item, then)
                return then
            case Choice(options):
                return self.add(None, [self.link(option, then) for option in options])
            case Repeat(item, least, most, greedy):
                place = then
                for _ in range(1 if most is None else most - least):
                    fork = self.add(None, [])
                    again = self.link(item, fork if most is None else place)
                    self.places[fork][1].extend((again, then) if greedy else (then, again))
                    place = fork
                for _ in range(least):
                    place = self.link(item, place)
                return place
        return self.add(node, [then])

    def move(self, state: State, kind: int) -> tuple[State, bool]:
        waiting = list(reversed(state[0]))
        seen = set()
        reached = []
        while waiting and MATCH not in seen:
            place = waiting.pop()
            if place in seen:
                continue
            seen.add(place)
            test, following = self.places[place]
            if isinstance(test, CharSet):
                reached += following if self.passes[place][kind] else []
            elif test is None or self.passes[place][state[1] if test.behind else kind]:
                waiting += reversed(following)
        return self.state(tuple(dict.fromkeys(reached)), kind), MATCH in seen

    def state(self, places: tuple[int, ...], before: int) -> State:
        return places, before if places and self.looks_behind else 0

    def determinize(self) -> Automaton:
        kinds = range(self.edge + 1)
        states = [self.state((), 0)]
        numbers = {states[0]: DEAD}

        def number(state: State) -> int:
            if state not in numbers:
                if len(states) * len(kinds) > MAX_MOVES:
                    raise self.refuse()
                numbers[state] = len(states)
                states.append(state)
            return numbers[state]

        starts = [number(self.state((self.entry,), kind)) for kind in kinds]
        after, matched = [], []
        for state in states:  # it grows on the way
            moves = [self.move(state, kind) for kind in kinds]
            after.append([number(following) for following, _ in moves])
            matched.append([match for _, match in moves])
        return Automaton(self.classes, np.array(starts), np.array(after), np.array(matched))


def _minimized(automaton: Automaton) -> Automaton:
    """Merge the states that no text tells apart. Safe cuts are found by comparing states."""
    groups = np.zeros(len(automaton.after), np.int64)
    while True:
        numbers: dict[bytes, int] = {}
        rows = groups[automaton.after] << 1 | automaton.matched
        finer = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
        if len(numbers) == groups.max() + 1:
            break
        groups = finer
    _, examples = np.unique(groups, return_index=True)
    after = groups[automaton.after[examples]]
    return Automaton(
        automaton.classes, groups[automaton.starts], after, automaton.matched[examples]
    )
