"""How often each whole number occurs: token ids, or document lengths."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hfplug.arrays.flat import Int64s


def _none() -> Int64s:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """`values` rise strictly, and each has a count above 0."""

    values: Int64s = field(default_factory=_none)
    counts: Int64s = field(default_factory=_none)

    @classmethod
    def of(cls, numbers: Int64s) -> "ValueCounts":
        return cls(*np.unique(numbers, return_counts=True))

    @classmethod
    def sum(cls, parts: Sequence["ValueCounts"]) -> "ValueCounts":
        parts = [part for part in parts if len(part.values)]
        if len(parts) < 2:
            return parts[0] if parts else cls()
        size = max(int(part.values[-1]) for part in parts) + 1
        if size < 16 * sum(len(part.values) for part in parts):
            dense = np.zeros(size, np.int64)
            for part in parts:
                np.add.at(dense, part.values, part.counts)
            values = np.flatnonzero(dense != 0)
            return cls(values, dense[values])
        values, places = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
        counts = np.zeros(len(values), np.int64)
        np.add.at(counts, places, np.concatenate([part.counts for part in parts]))
        return cls(values, counts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ValueCounts)
            and np.array_equal(self.values, other.values)
            and np.array_equal(self.counts, other.counts)
        )

    def count_of(self, values: Sequence[int]) -> int:
        return int(self.counts[np.isin(self.values, values)].sum())

    def excess_over(self, limit: int) -> int:
        """By how much all the numbers together exceed `limit`."""
        return int((self.values - limit).clip(0) @ self.counts)

    def at_rank(self, rank: int) -> int:
        """The number that would stand at index `rank` if all were sorted."""
        return int(self.values[np.searchsorted(np.cumsum(self.counts), rank, "right")])
