"""What is known of the seam between any two characters, as it passes through a pipeline.

Arrays here are indexed by a character of the original text: those of the basic plane, and then
UNKNOWN for all others. As a value, UNKNOWN means that any character, or none, may be there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hfplug.engine.cutter import UNKNOWN_CHAR
from hfplug.tables.charsets import Array, CharSet

UNSAFE = 0  # the two sides may affect each other
INSIDE = 1  # they have not so far, but may be parts of one piece
BETWEEN = 2  # they are different pieces, so no later step can matter

UNKNOWN = UNKNOWN_CHAR
CHARS = np.arange(UNKNOWN + 1, dtype=np.int32)


def members(chars: CharSet) -> Array:
    """Which characters are in the set. UNKNOWN may be, so it counts."""
    lengths = np.diff(np.minimum([0, *chars.edges, UNKNOWN], UNKNOWN))
    return np.append(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths), True)


@dataclass(frozen=True)
class PairTable:
    """A verdict for each pair: `verdicts[left[a], right[b]]`."""

    left: Array
    right: Array
    verdicts: Array

    @classmethod
    def of_known(cls, left: Array, right: Array, verdicts: Array) -> "PairTable":
        """Complete a table of the known characters: UNKNOWN gets the worst verdict of any."""
        verdicts = np.vstack([verdicts, verdicts.min(axis=0)])
        verdicts = np.column_stack([verdicts, verdicts.min(axis=1)]).astype(np.uint8)
        rows, columns = verdicts.shape
        left = np.append(left[:UNKNOWN], rows - 1)
        return cls(left, np.append(right[:UNKNOWN], columns - 1), verdicts)

    @classmethod
    def forbidding(cls, left: Array | bool, right: Array | bool) -> "PairTable":
        """UNSAFE where both sides are true, and else INSIDE."""
        left, right = (np.broadcast_to(side, CHARS.shape).astype(np.intp) for side in (left, right))
        return cls(left, right, np.array([[INSIDE, INSIDE], [INSIDE, UNSAFE]], np.uint8))

    def among(self, chars: Array) -> Array:
        """The verdict of each pair of these characters."""
        verdicts: Array = self.verdicts[np.ix_(self.left[chars], self.right[chars])]
        return verdicts

    def combine(self, other: "PairTable", rule: Callable[[Array, Array], Array]) -> "PairTable":
        left, my_rows, other_rows = refine(self.left, other.left)
        right, my_columns, other_columns = refine(self.right, other.right)
        mine = self.verdicts[np.ix_(my_rows, my_columns)]
        verdicts = rule(mine, other.verdicts[np.ix_(other_rows, other_columns)]).astype(np.uint8)
        rows, kept_rows = distinct(verdicts)
        columns, kept_columns = distinct(verdicts.T)
        return PairTable(rows[left], columns[right], verdicts[np.ix_(kept_rows, kept_columns)])


def refine(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Classes that tell apart what either does, and for each its class in the two."""
    width = second.max() + 1
    keys = first * width + second
    present = np.bincount(keys) > 0
    return (np.cumsum(present) - 1)[keys], *np.divmod(np.flatnonzero(present), width)


def distinct(rows: Array) -> tuple[Array, Array]:
    """For each row the number of its kind, and one row of each kind."""
    numbers: dict[bytes, int] = {}
    kinds = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return kinds, np.unique(kinds, return_index=True)[1]


@dataclass(frozen=True)
class Seams:
    """Each pair's verdict so far, and what the steps so far have made of each character."""

    table: PairTable  # for the seams that no added token holds
    outside_tokens: PairTable  # UNSAFE for the pairs that one may hold
    last: Array  # the character just before the seam, when this one was there
    first: Array  # the character just after it
    alone: Array  # whether `first` is all that the character has become
    combines: Array  # whether it may change what the character before it becomes

    @classmethod
    def untouched(cls) -> "Seams":
        table = PairTable.forbidding(False, False)
        return cls(table, table, CHARS, CHARS, CHARS != UNKNOWN, np.zeros(len(CHARS), bool))

    def judge(self, rule: PairTable) -> "Seams":
        """Apply a step's rule, which is about the characters that the step sees."""
        seen = PairTable(rule.left[self.last], rule.right[self.first], rule.verdicts)
        table = self.table.combine(seen, lambda old, new: np.where(old == INSIDE, new, old))
        return replace(self, table=table)

    def add_tokens(self, rule: PairTable) -> "Seams":
        seen = PairTable(rule.left[self.last], rule.right[self.first], rule.verdicts)
        return replace(self, outside_tokens=self.outside_tokens.combine(seen, np.minimum))

    def forbid(self, left: Array | bool, right: Array | bool) -> "Seams":
        return self.judge(PairTable.forbidding(left, right))

    def rewrite(self, last: Array, first: Array, alone: Array) -> "Seams":
        """Apply what a step makes of each character that it sees."""
        alone = self.alone & alone[self.first]
        return replace(self, last=last[self.last], first=first[self.first], alone=alone)
