"""Which steps can act on each character. A step changes nothing in a text with none of its own."""

from collections.abc import Sequence

import numpy as np

from hfplug.arrays.vecs import from_vec, with_vecs
from hfplug.engine.ints import Table
from hfplug.engine.lookup.char_table import BASIC_PLANE
from hfplug.engine.pipeline import LAST_BIT
from hfplug.engine.steps.added_tokens import OPENER
from hfplug.engine.steps.precompiled import Precompiled
from hfplug.engine.steps.split import GAP
from hfplug.tables.charsets import Array, look_up

CHARS = np.arange(BASIC_PLANE)


def build_concerns(steps: Sequence[Table]) -> Array:
    """A bit for each step, by character. The last entry stands for all beyond the basic plane."""
    concerns = np.zeros(BASIC_PLANE, np.int32)
    for index, step in enumerate(steps):
        concerns[_concerned(step) != 0] |= 1 << min(index, LAST_BIT)
    return np.append(concerns, np.int32(-1))


def _concerned(step: Table) -> Array:
    match step["kind"]:
        case "AddedTokens":
            return look_up(step["kinds"], CHARS) & OPENER
        case "MapChars":
            return look_up(step["index"], CHARS)
        case "UnicodeForm":
            return look_up(step["traits"], CHARS)
        case "Precompiled":
            return np.where(from_vec(Precompiled(with_vecs(step)).inert)[:BASIC_PLANE], 0, 1)
        case "Split" | "Replace" if step.get("dropped") != GAP:
            openers: Array = step["matcher"]["openers"]
            return openers[look_up(step["matcher"]["classes"], CHARS)]
    return np.ones(BASIC_PLANE)
