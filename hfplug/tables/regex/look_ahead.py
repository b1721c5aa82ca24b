"""Answer a pattern's look-aheads at every position, by one pass from the text's end.

A state is the class of a character, and the places that take it and go on to a match. The class
before it then gives the answers at that position. So a long run of digits takes linear time.
"""

from dataclasses import dataclass

import numpy as np

from hfplug.tables.charsets import Array, CharSet
from hfplug.tables.regex.minimizing import state_groups
from hfplug.tables.regex.places import MATCH, MAX_MOVES, Places


@dataclass(frozen=True)
class Backward:
    """By state and the class before: the next state, and the answers. State 0 is the text's end."""

    after: Array
    answers: Array
    possible: list[set[int]]  # by class: the answers that may stand before such a character


def read_backward(places: Places) -> Backward:
    kinds = range(places.edge + 1)
    takers = _takers(places)
    states = [(places.edge, frozenset[int]())]
    numbers = {states[0]: 0}
    after, answers = [], []
    possible: list[set[int]] = [set() for _ in kinds]
    for kind, succeeding in states:  # it grows on the way
        if len(states) * len(kinds) > MAX_MOVES // 10:
            raise places.too_large()
        for before in kinds:
            good = _leading_to(places, succeeding, before, kind)
            entries = places.look_aheads.values()
            answers.append(sum(1 << bit for bit, entry in enumerate(entries) if entry in good))
            possible[kind].add(answers[-1])
            taken = (at for at, then in takers if places.passes[at][before] and then in good)
            state = before, frozenset(taken)
            if state not in numbers:
                numbers[state] = len(states)
                states.append(state)
            after.append(numbers[state])
    moves, flags = (np.array(each).reshape(-1, len(kinds)) for each in (after, answers))
    groups, examples = state_groups(moves, flags)
    return Backward(groups[moves[examples]], flags[examples], possible)


def _within_look_aheads(places: Places) -> list[int]:
    found = list(places.look_aheads.values())
    for place in found:  # it grows on the way
        found += [then for then in places.places[place][1] if then not in found]
    return found


def _takers(places: Places) -> list[tuple[int, int]]:
    """The places that take a character, each with the one that follows."""
    tests = ((place, *places.places[place]) for place in _within_look_aheads(places))
    return [(place, then[0]) for place, test, then in tests if isinstance(test, CharSet)]


def _leading_to(places: Places, succeeding: frozenset[int], before: int, kind: int) -> set[int]:
    """The places from which a match, or one of `succeeding`, is reached without a character."""
    good = {MATCH, *succeeding}
    passable = [
        place
        for place in _within_look_aheads(places)
        if not isinstance(places.places[place][0], CharSet)
        and places.is_open(place, before, kind, 0)
    ]
    while more := {at for at in passable if not good.isdisjoint(places.places[at][1])} - good:
        good |= more
    return good
