"""Follow the seams through a whole pipeline, and write the cutter's table."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hfplug.arrays.vecs import to_vec
from hfplug.engine import cutter
from hfplug.engine.tables import CutTable, StepTable
from hfplug.spec.pipeline import Step
from hfplug.tables.bpe import BpeTokens
from hfplug.tables.charsets import Array
from hfplug.tables.cuts.indentation import SPACE, VISIBLE, cuts_before_words, first_split
from hfplug.tables.cuts.seams import CHARS, UNKNOWN, PairTable, Seams
from hfplug.tables.cuts.steps import ASCII, minds_the_start, pass_through
from hfplug.tables.cuts.vocabulary import joined, joined_bits, pass_through_model, spell

MAX_CASES = 64


def build_cutter(
    steps: Sequence[Step], tables: Sequence[StepTable], vocabulary: BpeTokens | None
) -> CutTable:
    cases = [Seams.untouched()]
    before_words = np.zeros(ASCII, bool), VISIBLE
    for place, (step, table) in enumerate(zip(steps, tables, strict=True)):
        if place == first_split(steps):
            before_words = cuts_before_words(cases[0], steps[: place + 1])
        start_matters = any(map(minds_the_start, steps[place:]))
        cases = [new for case in cases for new in pass_through(case, step, table, start_matters)]
        if len(cases) > MAX_CASES:
            cases = [Seams.untouched().forbid(True, True)]

    if vocabulary is None:
        chars = np.zeros(0, np.int32)
        cases = [case.forbid(True, True) for case in cases]
    else:
        chars = spell(vocabulary.words, vocabulary.byte_level)
        cases = [pass_through_model(case, vocabulary, chars) for case in cases]
    return _pack(cases, joined(chars), *before_words)


def _pack(cases: list[Seams], joined_flags: Array, lefts: Array, words: Array) -> CutTable:
    """The seams still INSIDE a piece become UNLESS_JOINED, and those BETWEEN become ALWAYS."""
    last, first = cases[0].last, cases[0].first
    # The filter is asked about one pair only, so the cases must agree on it.
    rules = [
        rule
        for case in cases[1:]
        for rule in (
            PairTable.forbidding(case.last != last, True),
            PairTable.forbidding(True, case.first != first),
        )
    ]
    table = reduce(lambda a, b: a.combine(b, np.minimum), (case.table for case in cases))
    for rule in rules:
        table = table.combine(rule, lambda old, new: np.where(old == cutter.ALWAYS, old, old * new))
    last, first = last.astype(np.int64) % UNKNOWN, first.astype(np.int64) % UNKNOWN
    combines = np.any([case.combines for case in cases], axis=0)
    left, right = np.ogrid[:ASCII, :ASCII]
    verdicts = table.verdicts[table.left[left], table.right[right]]
    safe = verdicts > joined_flags[joined_bits(last[left], first[right])]

    # A space goes with the next word. A cut after it too would double the number of chunks.
    table = table.combine(PairTable.forbidding(CHARS == SPACE, True), np.multiply)
    safe[SPACE] = False
    # The first byte of a pair is the low one.
    levels, thresholds = np.zeros((256, 256), np.uint8), np.ones((256, 256), np.uint8)
    levels[SPACE, :ASCII] = lefts * cutter.BEFORE_WORD
    levels[:ASCII, :ASCII][safe.T] = cutter.ANYWHERE
    thresholds[:ASCII, SPACE] = ~words
    traits = table.right | table.left << cutter.LEFT_CLASS_SHIFT | combines * cutter.COMBINES
    traits |= first << cutter.FIRST_SHIFT | last << cutter.LAST_SHIFT
    return CutTable(
        to_vec(levels.ravel(), np.uint8),
        to_vec(thresholds.ravel(), np.uint8),
        bool(combines[:ASCII].any()),
        to_vec(traits, np.int64),
        to_vec(table.verdicts.ravel(), np.uint8),
        table.verdicts.shape[1],
        to_vec(np.packbits(joined_flags, bitorder="little"), np.uint8),
    )
