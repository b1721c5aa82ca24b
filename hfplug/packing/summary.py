"""What a packing kept and lost, in words."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.packing.options import PackOptions


@dataclass
class PackSummary:
    options: PackOptions
    quiet: bool
    left_out: tuple[str, ...] = ()  # columns
    rows: int = 0
    empty_rows: int = 0
    long_rows: int = 0
    ids: int = 0
    lost_ids: int = 0

    def add(self, lengths: Int64s, kept: Int64s) -> None:
        self.rows += len(lengths)
        self.empty_rows += len(lengths) - int(np.count_nonzero(lengths))
        self.long_rows += int(np.count_nonzero(lengths > self.options.block_size))
        self.ids += int(kept.sum())
        self.lost_ids += int(lengths.sum() - kept.sum())

    def warn_of_loss(self) -> None:
        if self.lost_ids:
            fate = "truncated" if self.options.overflow == "truncate" else "dropped"
            warnings.warn(
                f"pack {fate} {self.long_rows:,} of {self.rows:,} rows, which were longer than a "
                f"block, and so lost {self.lost_ids:,} of {self.ids + self.lost_ids:,} ids. "
                'overflow="split" keeps them all.',
                stacklevel=5,
            )

    def report(self, blocks: int) -> None:
        """Warn of what was lost, and print the rest unless it is to be quiet."""
        self.warn_of_loss()
        if self.quiet:
            return
        size = self.options.block_size
        fill = self.ids / max(blocks * size, 1)
        words = [f"Packed {self.rows:,} rows into {blocks:,} blocks of {size:,}: fill {fill:.2%}."]
        words.append(f"Kept {self.ids:,} ids, and lost {self.lost_ids:,}.")
        if self.long_rows and not self.lost_ids:
            words.append(f"Split {self.long_rows:,} long rows.")
        if self.empty_rows:
            words.append(f"Left out {self.empty_rows:,} empty rows.")
        if self.left_out:
            words.append(f"Left out the columns {list(self.left_out)}.")
        print(*words, file=sys.stderr)
