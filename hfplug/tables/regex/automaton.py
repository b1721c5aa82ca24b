"""Compile a pattern to the smallest deterministic automaton that finds Oniguruma's matches.

A state is the ordered list of the places at which a backtracking matcher could still go on. When
one of them matches, those behind it are dropped: that is all that priority means.

The automaton reads *symbols*. A symbol is a character's class, together with the answers of the
look-aheads before that character: `answers * classes + class`. The last is the text's edge.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine.tables import CharRuns, MatcherTable
from hfplug.tables.charsets import Array, CharSet
from hfplug.tables.regex.look_ahead import Backward, read_backward
from hfplug.tables.regex.minimizing import state_groups
from hfplug.tables.regex.places import MATCH, MAX_MOVES, Places

DEAD = 0

State = tuple[tuple[int, ...], int]  # the places, and the class of the character before


@dataclass(frozen=True)
class Automaton:
    """`after` and `matched` are indexed by state and symbol."""

    classes: CharRuns
    starts: Array  # by the class of the character before, and then the edge
    after: Array
    matched: Array  # whether a match ends before that character
    backward: Backward | None  # if the pattern looks ahead by more than one character

    @property
    def matches_empty(self) -> Array:
        """By symbol, whether an empty match may stand before it."""
        return np.asarray(self.matched[self.starts, :-1].any(axis=0))

    def by_class(self, flags: Array) -> Array:
        """From flags by symbol, the edge apart, to whether any symbol of each class has one."""
        return np.asarray(flags.reshape(-1, len(self.starts) - 1).any(axis=0))

    def table(self) -> MatcherTable:
        width, classes = self.after.shape[1], len(self.starts) - 1
        opens = (self.after[self.starts, :-1] != DEAD).any(axis=0) | self.matches_empty
        back = np.zeros(0)
        if self.backward:
            back = self.backward.after * (classes + 1) << 16 | self.backward.answers * classes
        return MatcherTable(
            self.classes,
            to_vec(self.starts * width),
            to_vec(self.by_class(opens), np.uint8),
            to_vec((self.after * width << 1 | self.matched).ravel()),
            width - 1,
            to_vec(back.ravel()),
        )


@lru_cache(maxsize=64)
def compile_pattern(pattern: str) -> Automaton:
    places = Places(pattern)
    backward = read_backward(places) if places.look_aheads else None
    symbols = _symbols(places, backward)
    states: list[State] = [((), 0)]
    numbers = {states[0]: DEAD}

    def number(reached: tuple[int, ...], before: int) -> int:
        state = reached, before if reached and places.looks_behind else 0
        if state not in numbers:
            if len(states) * len(symbols) > MAX_MOVES:
                raise places.too_large()
            numbers[state] = len(states)
            states.append(state)
        return numbers[state]

    starts = [number((places.entry,), kind) for kind in range(places.edge + 1)]
    after, matched = [], []
    for state in states:  # it grows on the way
        at_end = int(backward.answers[0, state[1]]) if backward else 0
        for kind, answers in (*symbols, (places.edge, at_end)):
            reached, is_match = _move(places, state, kind, answers)
            after.append(number(reached, kind))
            matched.append(is_match)
    moves, flags = (np.array(each).reshape(len(states), -1) for each in (after, matched))
    # Safe cuts are found by comparing states, so equal ones must be one.
    groups, kept = state_groups(moves, flags)
    return Automaton(places.classes, groups[starts], groups[moves[kept]], flags[kept], backward)


def _symbols(places: Places, backward: Backward | None) -> list[tuple[int, int]]:
    """The class and answers of each symbol. One that cannot occur is made like one that can."""
    possible = backward.possible if backward else [{0}] * places.edge
    return [
        (kind, answers if answers in possible[kind] else min(possible[kind]))
        for answers in range(1 << len(places.look_aheads))
        for kind in range(places.edge)
    ]


def _move(places: Places, state: State, kind: int, answers: int) -> tuple[tuple[int, ...], bool]:
    waiting = list(reversed(state[0]))
    seen = set()
    reached = []
    while waiting and MATCH not in seen:
        place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        test, following = places.places[place]
        if isinstance(test, CharSet):
            reached += following if places.passes[place][kind] else []
        elif places.is_open(place, state[1], kind, answers):
            waiting += reversed(following)
    return tuple(dict.fromkeys(reached)), MATCH in seen
