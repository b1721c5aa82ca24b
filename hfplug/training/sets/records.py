"""Check users' codes and weights, and turn them into atoms and exact integers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.flat import Int32s, Int64s, bounds_of
from hfplug.engine.training.set_records import ABSENT
from hfplug.inputs.containers import as_rows, is_arrow
from hfplug.training.options import whole_number

MAX_ATOMS = 1 << 24
_WEIGHT_BITS = 62  # the total weight stays below 2**62, so no count overflows


@dataclass(frozen=True)
class Atoms:
    """An atom is one bin of one dimension. Its id is its bin plus the bins of earlier ones."""

    bins: tuple[int, ...]

    @classmethod
    def checked(cls, bins: Any) -> "Atoms":
        if np.ndim(bins) != 1 or len(bins) == 0:
            raise ValueError(
                "bins must list the number of bins of each dimension, as in [256] * 7, "
                f"not {bins!r}."
            )
        sizes = tuple(whole_number(size, f"bins[{at}]", 1) for at, size in enumerate(bins))
        if sum(sizes) > MAX_ATOMS:
            raise ValueError(
                f"bins adds up to {sum(sizes):,} atoms, and the limit is {MAX_ATOMS:,}. "
                "Number each dimension's values from 0 with no gaps, or use fewer bins."
            )
        return cls(sizes)

    def __len__(self) -> int:
        return sum(self.bins)

    @cached_property
    def _firsts(self) -> Int32s:
        return bounds_of(self.bins)[:-1].astype(np.int32)

    def dimensions(self) -> Int32s:
        """The dimension of each atom."""
        return np.repeat(np.arange(len(self.bins), dtype=np.int32), self.bins)

    def from_codes(self, codes: NDArray[Any]) -> Int32s:
        """A new table of atoms, with `ABSENT` where `codes` has -1."""
        width = len(self.bins)
        if codes.shape in ((0,), (0, 0)):
            return np.empty((0, width), np.int32)
        if codes.ndim != 2:
            raise ValueError(
                f"codes must be a table of records by dimensions, but its shape is {codes.shape}."
            )
        if codes.shape[1] != width:
            raise ValueError(
                f"codes has {codes.shape[1]} columns, but bins has {width} entries. "
                "Give one number of bins for each column."
            )
        if codes.dtype.kind not in "iub" and codes.size:
            raise TypeError(
                f"codes must hold integers, not {codes.dtype}. Quantize the values into bins, "
                "and write -1 for an absent cell."
            )
        outside = (codes < ABSENT) | (codes >= np.array(self.bins, np.int32))
        if outside.any():
            row, column = np.unravel_index(outside.argmax(), outside.shape)
            raise ValueError(
                f"Record {row} has {codes[row, column]} in dimension {column}, which is out of "
                f"range: it takes 0 to {self.bins[column] - 1}, or -1 for absent."
            )
        cells = codes.astype(np.int32, order="C")
        active = cells != ABSENT
        if not active.all() and not (filled := active.any(axis=1)).all():
            raise ValueError(
                f"Record {filled.argmin()} has no active cell: all are -1. Drop such records."
            )
        np.add(cells, self._firsts, out=cells, where=active)
        return cells

    def to_codes(self, cells: Int32s) -> Int32s:
        return np.where(cells == ABSENT, cells, cells - self._firsts)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """A numpy array from lists, an array, a data frame, or an Arrow or `datasets` column."""
    if hasattr(values, "column_name"):
        values = as_rows(values)
    if is_arrow(values) and pa.types.is_nested(values.type):
        flat, bounds = flattened(values, name)
        widths = np.unique(np.diff(bounds))
        if len(widths) <= 1:
            return flat.reshape(len(values), widths.sum())
    else:
        try:
            return np.asarray(values)
        except ValueError:
            pass
    raise ValueError(f"The rows of {name} differ in length. Write -1 for an absent cell.")


def flattened(lists: Any, name: str) -> tuple[NDArray[Any], Int64s]:
    """The values of an Arrow list array, and the bounds of its rows."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    values = lists.flatten()
    if lists.null_count or values.null_count:
        raise ValueError(f"Found a null in {name}. Drop or fill in the rows that have one.")
    return values.to_numpy(zero_copy_only=False), bounds_of(lists.value_lengths().to_numpy())


def exact_weights(weights: Any, records: int) -> tuple[Int64s, int]:
    """Integers that are the weights times `2**shift`, and `shift`, which is 0 if it can be."""
    if weights is None:
        return np.ones(records, np.int64), 0
    given = as_array(weights, "weights")
    if given.shape != (records,):
        raise ValueError(
            f"There are {records:,} records, but weights has the shape {given.shape}. "
            "Give one weight for each record."
        )
    if given.dtype.kind not in "iubf":
        raise TypeError(f"weights must hold integers or floats of 64 bits, not {given.dtype}.")
    if (wrong := (given < 0) | ~np.isfinite(given)).any():
        row = wrong.argmax()
        cause = "negative" if given[row] < 0 else "not finite"
        raise ValueError(f"The weight of record {row} is {cause}: {given[row]}. Use 0 or more.")
    total = float(given.sum(dtype=np.float64))
    if total >= 2.0**_WEIGHT_BITS:
        raise ValueError(f"The weights add up to 2**{_WEIGHT_BITS} or more. Scale them down.")
    if (given % 1 == 0).all():
        return given.astype(np.int64), 0
    shift = _WEIGHT_BITS - math.frexp(total)[1]
    return np.ceil(np.ldexp(given.astype(np.float64), shift)).astype(np.int64), shift
