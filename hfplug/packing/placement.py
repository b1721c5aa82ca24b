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
    starts: Int32s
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
    if options.overflow in (None, "split") or not too_long.any():
        return lengths
    if options.overflow == "error":
        row = int(too_long.argmax())
        raise ValueError(
            f"Row {first_row + row} has {lengths[row]:,} ids, and a block holds "
            f'{options.block_size:,}. Raise block_size, or pass overflow="split", "truncate" or '
            '"drop".'
        )
    return np.where(too_long, options.block_size * (options.overflow == "truncate"), lengths)


def split_rows(lengths: Int64s, options: PackOptions, before: int = 0) -> Int64s:
    """The rows that `place` cuts, if `before` ids go ahead of them."""
    ends = lengths
    if options.strategy == "concatenate":
        ends = (before + bounds_of(lengths)[:-1]) % options.block_size + lengths
    return np.flatnonzero(ends > options.block_size)


def place(lengths: Int64s, options: PackOptions) -> Placement:
    """Lay out the first `lengths[r]` ids of each row r. The emptiest block comes last."""
    if options.strategy == "concatenate":
        return _concatenated(lengths, options.block_size)
    return _fitted(lengths, options.block_size)


def _concatenated(lengths: Int64s, block_size: int) -> Placement:
    # Each row is cut as if it began where it will lie in its first block.
    before = (bounds_of(lengths)[:-1] % block_size * (lengths > 0)).astype(np.int32)
    rows, starts, sizes = _cut(lengths, block_size, before)
    block_starts = np.flatnonzero(bounds_of(sizes)[:-1] % block_size == 0)
    return Placement(rows, starts, sizes, np.append(block_starts, len(sizes)))


def _fitted(lengths: Int64s, block_size: int) -> Placement:
    rows, starts, sizes = _cut(lengths, block_size, np.zeros(len(lengths), np.int32))
    blocks = best_fit(sizes, block_size)
    if len(blocks):
        emptiest, last = np.bincount(blocks, sizes).argmin(), blocks.max()
        was_emptiest = blocks == emptiest
        blocks[blocks == last], blocks[was_emptiest] = emptiest, last
    bounds = bounds_of(np.bincount(blocks))
    order = np.argsort(blocks, kind="stable")
    del blocks  # ten million rows make every array count
    return Placement(rows[order], starts[order], sizes[order], bounds)


def _cut(lengths: Int64s, block_size: int, before: Int32s) -> tuple[Int64s, Int32s, Int32s]:
    """Cut each row every `block_size` ids, counted from `before[r]` ids ahead of its start."""
    bounds = bounds_of(-(-(before + lengths) // block_size))
    rows = np.repeat(np.arange(len(lengths)), np.diff(bounds))
    starts = np.arange(len(rows)) - bounds[rows]
    del bounds
    starts *= block_size
    starts -= before[rows]
    ends = np.minimum(lengths[rows], starts + block_size).astype(np.int32)
    firsts = starts.clip(0).astype(np.int32)
    return rows, firsts, ends - firsts
