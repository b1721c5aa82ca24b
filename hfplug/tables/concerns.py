"""Which groups of characters a step can act on. Most chunks have none, and skip the step."""

import numpy as np

from hfplug.engine.ints import ALL_BITS, Table
from hfplug.engine.steps.added_tokens import OPENER
from hfplug.engine.steps.pieces import group_of
from hfplug.engine.steps.split import GAP
from hfplug.tables.charsets import Array


def concerned_groups(step: Table) -> int:
    match step["kind"]:
        case "AddedTokens":
            return _groups(step["kinds"], step["kinds"]["values"] & OPENER)
        case "MapChars":
            return _groups(step["index"], step["index"]["values"])
        case "UnicodeForm":
            return _groups(step["traits"], step["traits"]["values"])
        case "Split" | "Replace" if step.get("dropped") != GAP:
            matcher = step["matcher"]
            first_moves = matcher["starts"][:, None] + matcher["classes"]["values"]
            return _groups(matcher["classes"], matcher["moves"][first_moves].any(axis=0))
    return ALL_BITS


def _groups(chars: Table, chosen: Array) -> int:
    """The groups of the chosen runs of a `CharTable`."""
    groups = 0
    for run in np.flatnonzero(chosen[:-1]):
        first, end = chars["edges"][run : run + 2].tolist()
        groups |= (2 << group_of(end - 1)) - (1 << group_of(first))
    return groups
