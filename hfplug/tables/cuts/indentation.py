"""The cut before a space that a word follows, where the pair alone does not allow it.

Byte-level patterns give a run's last space to the next word. So the seam before that space is safe,
but only the character after it shows that. This is proved for ASCII, which no normal form changes.
"""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from hfplug.engine.steps.split import GAP
from hfplug.spec import pipeline as spec
from hfplug.tables.charsets import Array
from hfplug.tables.cuts.patterns import study
from hfplug.tables.cuts.seams import INSIDE, Seams
from hfplug.tables.cuts.steps import ASCII
from hfplug.tables.regex.automaton import DEAD, compile_pattern
from hfplug.tables.steps import added_token_patterns

SPACE = ord(" ")
VISIBLE = (np.arange(ASCII) > SPACE) & (np.arange(ASCII) < ASCII - 1)


def first_split(steps: Sequence[spec.Step]) -> int | None:
    """The place of a first, isolating Split that sees ASCII as it was written."""
    harmless = spec.AddedTokens | spec.UnicodeForm
    place = len(list(takewhile(lambda step: isinstance(step, harmless), steps)))
    step = steps[place] if place < len(steps) else None
    return place if isinstance(step, spec.Split) and step.behavior == "Isolated" else None


def cuts_before_words(seams: Seams, steps: Sequence[spec.Step]) -> tuple[Array, Array]:
    """Which characters may stand before the space, and which after it. `steps` end in the Split."""
    *earlier, split = steps
    assert isinstance(split, spec.Split)
    automaton = compile_pattern(split.pattern)
    after, matched, starts = automaton.after, automaton.matched, automaton.starts
    pattern = study(automaton)
    kinds = pattern.classes[:ASCII]
    space = kinds[SPACE]

    # The states that die on the space and a word, with the answer of the text's end.
    on_space = after[:, space]
    stops = (after[on_space] == DEAD) & ~matched[on_space]
    stops &= (matched[:, space] == matched[:, -1])[:, None]
    words = VISIBLE & stops[after[:, space]].all(axis=0)[kinds] & ~pattern.may_be[GAP][space]
    for step in earlier:  # an added token would end the piece right after the space
        if isinstance(step, spec.AddedTokens):
            openers = [ord(text[0]) for text in added_token_patterns(step)]
            words &= ~np.isin(np.arange(ASCII), openers)

    table = seams.table
    lefts = table.verdicts[table.left[:ASCII], table.right[SPACE]] == INSIDE
    lefts &= stops[:, kinds[words]].all(axis=1)[after[:, kinds]].all(axis=0)
    lefts &= after[starts[kinds], space] == after[starts[-1], space]
    return lefts, words
