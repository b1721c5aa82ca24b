"""The automaton of cuts. Its state is all that the text so far tells, whatever came before it.

A seam is safe if no added token may hold both its sides, and either its pair is BETWEEN pieces, or
the earlier steps keep its sides apart and every guess that outlives the next character allows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hfplug.engine.tables import SplitTable, StepTable
from hfplug.spec import pipeline as spec
from hfplug.tables.charsets import Array
from hfplug.tables.cuts.context import FOLLOWED_STEPS, OPAQUE, Context, context_of
from hfplug.tables.cuts.guesses import Guesses, TooLargeError
from hfplug.tables.cuts.seams import BETWEEN, CHARS, INSIDE, PairTable, Seams, distinct
from hfplug.tables.regex.automaton import compile_pattern
from hfplug.tables.regex.minimizing import state_groups

FEWEST_PATTERN_STATES = 5  # pairs tell all there is to know of a smaller pattern
MOST_MOVES = 100_000
NO_CHAR = -1
REFUSED = -1


@dataclass(frozen=True)
class CutAutomaton:
    """By state and class: the next state, and the verdict on the seam before the last character."""

    classes: Array
    after: Array
    cuts: Array


NO_AUTOMATON = CutAutomaton(np.zeros_like(CHARS), np.zeros((1, 1), int), np.zeros((1, 1), int))


class _State(NamedTuple):
    last: int  # the class of the last character, or NO_CHAR at the start
    guesses: int
    against: int  # the guesses that allow no cut before that character, or REFUSED
    tokens: int  # two bits for each shape: one character into such a token, and more than one


def build_automaton(
    steps: Sequence[spec.Step],
    tables: Sequence[StepTable],
    seams: Sequence[Seams],
    final: PairTable,
) -> CutAutomaton:
    """It follows the richest pattern that it can. `seams` are those before each step."""
    sizes = {}
    for place, (step, table) in enumerate(zip(steps, tables, strict=True)):
        if not isinstance(step, FOLLOWED_STEPS):
            break
        if isinstance(step, spec.Split) and isinstance(table, SplitTable) and not table.joins:
            pattern = compile_pattern(step.pattern)
            if not (pattern.backward or pattern.matches_empty.any()):
                sizes[place] = len(pattern.after)
    # With `first_only`, a piece's ids depend on what is left of the pieces before it.
    if max(sizes.values(), default=0) < FEWEST_PATTERN_STATES or any(
        isinstance(step, spec.EnsurePrefix) and step.first_only for step in steps
    ):
        return NO_AUTOMATON
    place = max(sizes, key=sizes.__getitem__)
    split = steps[place]
    assert isinstance(split, spec.Split)
    try:
        context = context_of(steps[: place + 1], seams[: place + 1], final)
        return _determinize(context, Guesses(compile_pattern(split.pattern)))
    except TooLargeError:
        return NO_AUTOMATON


def _determinize(context: Context, guesses: Guesses) -> CutAutomaton:
    width = len(context.kinds)
    states = [_State(NO_CHAR, guesses.all, REFUSED, _any_token(context))]
    numbers = {states[0]: 0}
    after, cuts = [], []
    for state in states:  # it grows on the way
        if len(states) * width > MOST_MOVES:
            raise TooLargeError
        for char in range(width):
            following = _follow(context, guesses, state, char)
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            after.append(numbers[following])
            cuts.append(_is_safe(context, guesses, state, char))

    moves, safe = np.array(after).reshape(-1, width), np.array(cuts, int).reshape(-1, width)
    groups, examples = state_groups(moves, safe)
    moves, safe = groups[moves[examples]], safe[examples]
    classes, kept = distinct((moves << 1 | safe).T)
    return CutAutomaton(classes[context.classes], moves[:, kept], safe[:, kept])


def _may_end(context: Context, state: _State, char: int) -> bool:
    return state.last == NO_CHAR or context.ends_after[state.last] or context.ends_before[char]


def _is_safe(context: Context, guesses: Guesses, state: _State, char: int) -> bool:
    """The verdict on the seam before the last character, now that the next is known."""
    against, kind = state.against, context.kinds[char]
    if against == REFUSED or context.combines[char]:
        return False
    if kind == OPAQUE or not against:
        return not against
    lasts_to_end = _may_end(context, state, char) and against & guesses.at_end
    return not (lasts_to_end or guesses.step(against, kind)[0])


def _follow(context: Context, guesses: Guesses, state: _State, char: int) -> _State:
    kind = context.kinds[char]
    if kind == OPAQUE:
        reached, against = guesses.all, REFUSED
        tokens, in_token = _any_token(context), state.tokens != 0
    else:
        reached, against = guesses.step(state.guesses, kind)
        # Where a new piece starts, a prefix may have been added, so any guess may hold. This leaves
        # `against` alone: if a piece does start here, the seam is safe anyway.
        if _may_end(context, state, char):
            reached = guesses.step(guesses.all, kind)[0]
        tokens, in_token = _follow_tokens(context, state.tokens, char)
    # A space goes with the next word. A cut after it too would only make more chunks.
    if state.last == NO_CHAR or state.last == context.space != char or in_token:
        against = REFUSED
    elif context.after_steps[state.last][char] == BETWEEN:
        against = 0
    elif context.before_split[state.last][char] != INSIDE:
        against = REFUSED
    return _State(char, reached, against, tokens)


def _any_token(context: Context) -> int:
    return (1 << 2 * len(context.tokens)) - 1


def _follow_tokens(context: Context, tokens: int, char: int) -> tuple[int, bool]:
    """The tokens that may go on after a character, and whether one holds the seam before it."""
    following, in_token = 0, False
    for number, shape in enumerate(context.tokens):
        first, later = 1 << 2 * number, 2 << 2 * number
        if (tokens & first and char in shape.seconds) or (tokens & later and char in shape.laters):
            in_token = True
            following |= later * (char in shape.middles)
        following |= first * (char == shape.opener)
    return following, in_token
