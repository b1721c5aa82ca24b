"""Sets of code points, and tables over them, stored as runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hfplug.arrays.vecs import from_vec, to_vec
from hfplug.engine.tables import CharRuns

CODE_POINTS = 0x110000
Array = NDArray[Any]


@dataclass(frozen=True)
class CharSet:
    """Membership flips at each of the sorted `edges`, starting from outside."""

    edges: tuple[int, ...] = ()

    @classmethod
    def between(cls, first: int, last: int) -> "CharSet":
        return cls((first, last + 1))

    @classmethod
    def of(cls, chars: Iterable[str]) -> "CharSet":
        codes = set(map(ord, chars))
        return cls(tuple(sorted(codes ^ {code + 1 for code in codes})))

    def holds(self, codes: ArrayLike) -> NDArray[np.bool_]:
        held: NDArray[np.bool_] = np.searchsorted(self.edges, codes, "right") % 2 == 1
        return held

    def __invert__(self) -> "CharSet":
        return CharSet(tuple(sorted({*self.edges} ^ {0, CODE_POINTS})))

    def __and__(self, other: "CharSet") -> "CharSet":
        return ~(~self | ~other)

    def __or__(self, other: "CharSet") -> "CharSet":
        points = np.array(sorted({*self.edges, *other.edges}), np.int64)
        held = self.holds(points) | other.holds(points)
        return CharSet(tuple(points[np.diff(held, prepend=False)].tolist()))


def run_starts(sets: Iterable[CharSet]) -> Array:
    """The starts of the runs of code points that none of these sets tells apart."""
    return np.array(sorted({0}.union(*(chars.edges for chars in sets)) - {CODE_POINTS}))


def runs_table(starts: Array, values: Array) -> CharRuns:
    """The table of a `CharTable`. The first run starts at 0."""
    differs = np.diff(values, prepend=values[0] - 1) != 0
    edges = np.append(starts[differs], CODE_POINTS)
    return CharRuns(to_vec(edges), to_vec(np.append(values[differs], values[-1])))


def sum_table(weights: Sequence[tuple[CharSet, int]]) -> CharRuns:
    """A `CharTable` of the sum of the weights of the sets that hold each character."""
    starts = run_starts(chars for chars, _ in weights)
    values = np.zeros(len(starts), np.int64)
    for chars, weight in weights:
        values += chars.holds(starts) * weight
    return runs_table(starts, values)


def sparse_table(values: Mapping[str, int], default: int) -> CharRuns:
    """A `CharTable` of a few characters' values."""
    codes = np.fromiter(map(ord, values), np.int64)
    starts = np.sort(np.concatenate([[0], codes, codes + 1]))
    starts = starts[np.diff(starts, prepend=-1) > 0]  # np.unique would import numpy.ma, slowly
    filled = np.full(len(starts), default)
    filled[np.searchsorted(starts, codes)] = list(values.values())
    return runs_table(starts, filled)


def look_up(table: CharRuns, codes: ArrayLike) -> Array:
    values: Array = from_vec(table.values)[
        np.searchsorted(from_vec(table.edges), codes, "right") - 1
    ]
    return values


def code_points(text: str) -> NDArray[np.int32]:
    return np.array([text]).view(np.int32)[: len(text)]
