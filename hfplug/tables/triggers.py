"""Which characters each step can act on. A step changes nothing in a text with none of them."""

from collections.abc import Sequence

import numpy as np

from hfplug.arrays.vecs import from_vec
from hfplug.engine import tables
from hfplug.engine.lookup.char_table import BASIC_PLANE
from hfplug.engine.pipeline import LAST_BIT
from hfplug.engine.steps.added_tokens import OPENER
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import GAP
from hfplug.tables.charsets import Array, look_up

CHARS = np.arange(BASIC_PLANE)


def build_triggers(steps: Sequence[tables.StepTable]) -> Array:
    """A bit for each step, by character. The last entry stands for all beyond the basic plane."""
    triggers = np.zeros(BASIC_PLANE, np.int32)
    for index, step in enumerate(steps):
        triggers[_acts_on(step) != 0] |= 1 << min(index, LAST_BIT)
    return np.append(triggers, np.int32(-1))


def _acts_on(step: tables.StepTable) -> Array:
    match step:
        case tables.AddedTokensTable():
            return look_up(step.kinds, CHARS) & OPENER
        case tables.MapCharsTable():
            return look_up(step.index, CHARS)
        case tables.UnicodeFormTable():
            return look_up(step.traits, CHARS)
        case tables.PrecompiledTable():
            return np.where(from_vec(Precompiled(step).inert)[:BASIC_PLANE], 0, 1)
        case tables.SplitTable() if step.dropped == GAP:
            pass
        case tables.SplitTable() | tables.ReplaceTable():
            openers: Array = from_vec(step.matcher.openers)[look_up(step.matcher.classes, CHARS)]
            return openers
    return np.ones(BASIC_PLANE)
