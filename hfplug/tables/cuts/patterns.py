"""What a pattern can do at a seam, read off its automaton.

Matching goes from left to right, so at a seam after `a` the automaton is in one of the states that
`a` can lead to. If none of them takes `b`, and each gives the answer that it would give at the end
of the text, no match crosses the seam and the left side matches as it does alone. If a state goes
on with `b` just as a fresh start would, a match may cross, but it is only divided in two.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hfplug.engine.steps.split import GAP, MATCH
from hfplug.engine.tables import SplitTable
from hfplug.tables.charsets import Array, look_up
from hfplug.tables.cuts.seams import BETWEEN, CHARS, INSIDE, UNSAFE, PairTable
from hfplug.tables.regex.automaton import DEAD, Automaton
from hfplug.tables.regex.look_ahead import Backward


@dataclass(frozen=True)
class PatternSeams:
    """Facts by the pattern's own classes."""

    classes: Array  # of each character
    separable: Array  # for a pair: the sides match as they do alone, but for a divided match
    crossed: Array  # for a pair: a match may cross the seam
    may_be: dict[int, Array]  # whether a character may lie in a GAP, and in a MATCH


def sure_states(automaton: Automaton) -> Array:
    """Which states will match, whatever follows."""
    after, matched = automaton.after[:, :-1], automaton.matched[:, :-1]
    sure = automaton.matched[:, -1]
    while not np.array_equal(sure, fewer := sure & (matched | sure[after]).all(axis=1)):
        sure = fewer
    return sure


def study(automaton: Automaton) -> PatternSeams:
    after, matched = automaton.after[:, :-1], automaton.matched[:, :-1]
    at_end, sure = automaton.matched[:, -1], sure_states(automaton)
    fresh = after[automaton.starts[-1]]
    stops = (after == DEAD) & (matched == at_end[:, None])
    goes_on = (after == fresh) & sure[after] & at_end[:, None]
    classes = len(automaton.starts) - 1
    separable = np.ones((classes, after.shape[1]), bool)  # by a class and a symbol
    crossed = ~separable
    for symbol, states in enumerate(after.T):
        kind = symbol % classes
        same_start = after[automaton.starts[kind]] == fresh
        separable[kind] &= (stops | goes_on)[states].all(axis=0) & same_start
        crossed[kind] |= (after[states] != DEAD).any(axis=0)
    by_class, empty = automaton.by_class, automaton.matches_empty
    apart = ~np.array([by_class(~row | empty) for row in separable])
    if automaton.backward:
        apart &= _keeps_answers(automaton, automaton.backward)
    may_be = {
        GAP: by_class(~sure[after[automaton.starts]].all(axis=0) | empty),
        MATCH: by_class((after != DEAD).any(axis=0) | empty),
    }
    crossed = np.array([by_class(row) for row in crossed])
    return PatternSeams(look_up(automaton.classes, CHARS), apart, crossed, may_be)


def _keeps_answers(automaton: Automaton, backward: Backward) -> Array:
    """For a pair of classes: whether a cut there changes no answer of a look-ahead that counts."""
    back = backward.after[:, :-1]
    # On the left, reading backwards must go on as it does from the text's end.
    left = np.array([(back[states] == back[0]).all(axis=0) for states in back.T]).T
    # On the right, a look-behind may change the first answers, so they must not matter there.
    first = automaton.after[automaton.starts, :-1].reshape(len(automaton.starts), -1, len(left))
    keeps: Array = left & (first == first[:, :1]).all(axis=(0, 1))
    return keeps


def split_rule(seams: PatternSeams, step: SplitTable) -> PairTable:
    """The seam is BETWEEN pieces unless, in some text, both sides end up in the same one."""
    shared = seams.crossed & (step.dropped != MATCH)
    for left, right in product((GAP, MATCH), repeat=2):
        one_gap = left == right == GAP and step.dropped != GAP
        if one_gap or step.joins >> 2 * left + right & 1:
            shared |= np.outer(seams.may_be[left], seams.may_be[right])
    verdicts = np.where(seams.separable, np.where(shared, INSIDE, BETWEEN), UNSAFE)
    return PairTable.of_known(seams.classes, seams.classes, verdicts)


def replace_rule(seams: PatternSeams) -> PairTable:
    verdicts = np.where(seams.separable & ~seams.crossed, INSIDE, UNSAFE)
    return PairTable.of_known(seams.classes, seams.classes, verdicts)
