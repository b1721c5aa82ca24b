"""Follow the seams through a whole pipeline, and write the cutter's table."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine import cutter
from hfplug.engine.cutter import BYTE_VALUES
from hfplug.engine.tables import CutTable, StepTable
from hfplug.spec.pipeline import Step
from hfplug.tables.bpe import BpeTokens
from hfplug.tables.charsets import Array
from hfplug.tables.cuts.automaton import NO_AUTOMATON, CutAutomaton, build_automaton
from hfplug.tables.cuts.seams import CHARS, UNKNOWN, PairTable, Seams, distinct, refine
from hfplug.tables.cuts.steps import ASCII, minds_the_start, pass_through
from hfplug.tables.cuts.vocabulary import joined, joined_bits, pass_through_model, spell

MAX_CASES = 64


def build_cutter(
    steps: Sequence[Step], tables: Sequence[StepTable], vocabulary: BpeTokens | None
) -> CutTable:
    cases = [Seams.untouched()]
    before_each = []
    for place, (step, table) in enumerate(zip(steps, tables, strict=True)):
        before_each.append(cases[0])
        start_matters = any(map(minds_the_start, steps[place:]))
        cases = [new for case in cases for new in pass_through(case, step, table, start_matters)]
        if len(cases) > MAX_CASES:
            cases = [Seams.untouched().forbid(True, True)]
    automaton = build_automaton(steps, tables, before_each, cases[0].table)

    if vocabulary is None:
        chars = np.zeros(0, np.int32)
        cases = [case.forbid(True, True) for case in cases]
    else:
        chars = spell(vocabulary.words, vocabulary.byte_level)
        cases = [pass_through_model(case, vocabulary, chars) for case in cases]
    return _pack(cases, joined(chars), automaton)


def _verdicts(cases: list[Seams]) -> PairTable:
    """The seams still INSIDE a piece become UNLESS_JOINED, and those BETWEEN become ALWAYS."""
    table = reduce(lambda a, b: a.combine(b, np.minimum), (case.table for case in cases))
    for case in cases[1:]:  # the filter is asked about one pair only, so the cases must agree on it
        for rule in (
            PairTable.forbidding(case.last != cases[0].last, True),
            PairTable.forbidding(True, case.first != cases[0].first),
        ):
            table = table.combine(rule, lambda a, b: np.where(a == cutter.ALWAYS, a, a * b))
    # A space goes with the next word. A cut after it too would double the number of chunks.
    after_space = PairTable.forbidding(ord(" ") == CHARS, True)
    for rule in (after_space, *(case.outside_tokens for case in cases)):
        table = table.combine(rule, np.multiply)
    return table


def _pack(cases: list[Seams], joined_flags: Array, automaton: CutAutomaton) -> CutTable:
    table = _verdicts(cases)
    last, first = (side.astype(np.int64) % UNKNOWN for side in (cases[0].last, cases[0].first))
    combines = np.any([case.combines for case in cases], axis=0)
    is_joined = joined_flags[joined_bits(last[:ASCII, None], first[None, :ASCII])]
    verdicts = table.among(np.arange(ASCII))

    if (by_pairs := _by_pairs(automaton)) is None:
        automaton, by_pairs = NO_AUTOMATON, [np.zeros(0)] * 4
    # A right class also tells the automaton's class.
    right, columns, classes = refine(table.right, automaton.classes)
    traits = right | combines << cutter.COMBINES_SHIFT | table.left << cutter.LEFT_CLASS_SHIFT
    traits |= first << cutter.FIRST_SHIFT | last << cutter.LAST_SHIFT
    return CutTable(
        to_vec(traits, np.int64),
        to_vec(table.verdicts[:, columns].ravel(), np.uint8),
        len(columns),
        to_vec(np.packbits(joined_flags, bitorder="little"), np.uint8),
        to_vec(_by_two_bytes(verdicts > is_joined), np.uint8),
        to_vec(_by_two_bytes(verdicts == cutter.ALWAYS), np.uint8),
        bool(combines[:ASCII].any()),
        to_vec((automaton.after << 1 | automaton.cuts)[:, classes].ravel(), np.uint16),
        *(to_vec(array, np.uint8) for array in by_pairs),
    )


def _by_two_bytes(pairs: Array) -> Array:
    """A table of two ASCII characters, by the number that their bytes make. The first is low."""
    return np.pad(pairs.T, (0, BYTE_VALUES - ASCII)).ravel()


def _by_pairs(automaton: CutAutomaton) -> list[Array] | None:
    """The cutter's tables for two ASCII bytes a step, unless a byte cannot number their states."""
    count = len(automaton.after)
    if automaton is NO_AUTOMATON or count > BYTE_VALUES:
        return None
    singles = (automaton.after << 1 | automaton.cuts).T[automaton.classes[:ASCII]]
    char_classes, kept = distinct(singles)
    first = singles[kept]
    second = first[:, first >> 1].transpose(1, 0, 2)
    # By two classes and a state: both verdicts, and then the next state.
    both = ((first[:, None] & 1) + 2 * (second & 1)) * count + (second >> 1)
    pair_classes, kept = distinct(both.reshape(-1, count))
    moves = both.reshape(-1, count)[kept]
    states = np.flatnonzero(np.bincount(np.append(moves, np.arange(count))))
    if max(len(states), len(moves)) > BYTE_VALUES:
        return None
    verdicts, plain = np.divmod(np.pad(states, (0, BYTE_VALUES - len(states))), count)
    moves = np.pad(
        np.searchsorted(states, moves)[:, plain], ((0, BYTE_VALUES - len(moves)), (0, 0))
    )
    classes = pair_classes.reshape(len(first), -1)[np.ix_(char_classes, char_classes)]
    return [_by_two_bytes(classes), moves.ravel(), plain, np.append(verdicts & 1, verdicts >> 1)]
