"""Decide, from their lengths, which stretch of which row goes into which block."""

from dataclasses import dataclass

import numpy as np

from hfplug.arrays.flat import Int32s, Int64s, bounds_of
from hfplug.packing.best_fit import best_fit
from hfplug.packing.options import PackOptions


@dataclass(frozen=True)
class Placement:
    """Sequence i is `lengths[i]` values of row `rows[i]`, from its index `starts[i]` on.

    Block b holds the sequences from `bounds[b]` up to `bounds[b + 1]`.
    """

    rows: Int64s
    starts: Int64s
    lengths: Int32s
    bounds: Int64s

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def blocks(self, start: int, stop: int) -> "Placement":
        bounds = self.bounds[start : stop + 1]
        held = slice(bounds[0], bounds[-1])
        return Placement(self.rows[held], self.starts[held], self.lengths[held], bounds - bounds[0])


def kept_lengths(lengths: Int64s, options: PackOptions, first_row: int = 0) -> Int64s:
    """How many ids of each row are packed."""
    too_long = lengths > options.block_size
    if options.overflow == "split" or not too_long.any():
        return lengths
    if options.overflow == "error":
        row = int(too_long.argmax())
        raise ValueError(
            f"Row {first_row + row} has {lengths[row]:,} ids, and a block holds "
            f'{options.block_size:,}. Raise block_size, or pass overflow="split", "truncate" or '
            '"drop".'
        )
    return np.where(too_long, options.block_size * (options.overflow == "truncate"), lengths)


def place(lengths: Int64s, options: PackOptions) -> Placement:
    """Lay out the first `lengths[r]` ids of each row r. The emptiest block comes last."""
    if options.strategy == "concatenate":
        return _concatenated(lengths, options.block_size)
    return _fitted(lengths, options.block_size)


def _concatenated(lengths: Int64s, block_size: int) -> Placement:
    firsts = bounds_of(lengths)
    # Each row is cut as if it began where it will lie in its first block.
    before = np.where(lengths > 0, firsts[:-1] % block_size, 0)
    rows, starts, sizes = _cut(lengths, block_size, before)
    block_starts = np.flatnonzero(bounds_of(sizes)[:-1] % block_size == 0)
    return Placement(rows, starts, sizes, np.append(block_starts, len(sizes)))


def _fitted(lengths: Int64s, block_size: int) -> Placement:
    rows, starts, sizes = _cut(lengths, block_size, np.zeros(len(lengths), np.int64))
    blocks = best_fit(sizes, block_size)
    if len(blocks):
        emptiest, last = np.bincount(blocks, sizes).argmin(), blocks.max()
        blocks = np.where(blocks == emptiest, last, blocks - (blocks > emptiest))
    bounds = bounds_of(np.bincount(blocks))
    order = np.argsort(blocks, kind="stable")
    return Placement(rows[order], starts[order], sizes[order], bounds)


def _cut(lengths: Int64s, block_size: int, before: Int64s) -> tuple[Int64s, Int64s, Int32s]:
    """Cut each row every `block_size` ids, counted from `before[r]` ids ahead of its start."""
    parts = -(-(before + lengths) // block_size)
    rows = np.repeat(np.arange(len(lengths)), parts)
    starts = (np.arange(len(rows)) - bounds_of(parts)[rows]) * block_size - before[rows]
    ends = np.minimum(starts + block_size, lengths[rows])
    np.maximum(starts, 0, out=starts)
    return rows, starts, (ends - starts).astype(np.int32)
