"""A trie over characters or bytes, as a double array: one load for each step.

A node is known by its *base*, which no other node has. Its child for a unit lies in the cell
`base + unit`, wrapped round, if that cell holds the unit. A cell also holds the child's own base,
and the value of the word that ends there, or ABSENT. All leaves have the base 0.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed
from hfplug.engine.lookup.pair_map import ABSENT

ROOT: Final = 1
FIELD_BITS: Final = 21
FIELD_MASK: Final = (1 << FIELD_BITS) - 1
FREE: Final = -1  # the cell of no unit


def make_cell(value: i64, unit: i64, base: i64) -> i64:
    return (value << FIELD_BITS | unit) << FIELD_BITS | base


def unit_in(cell: i64) -> i64:
    return cell >> FIELD_BITS & FIELD_MASK


def base_in(cell: i64) -> i64:
    return cell & FIELD_MASK


@final
class Trie:
    def __init__(self, cells_: Boxed) -> None:
        self.cells: vec[i64] = cells_

    def child(self, node: i64, unit: i64) -> i64:
        cell = self.cells[(node + unit) & (len(self.cells) - 1)]
        if unit_in(cell) != unit:
            return ABSENT
        return base_in(cell)

    def longest(self, node: i64, units: vec[i32], start: i64, end: i64) -> tuple[i64, i64]:
        """The value and the end of the longest word at `start`, or ABSENT and `start`."""
        cells = self.cells
        mask = (len(cells) - 1) & FIELD_MASK
        best: i64 = ABSENT
        best_end = start
        for index in range(start, end):
            unit = i64(units[index])
            cell = cells[(node + unit) & mask]
            if unit_in(cell) != unit:
                break
            node = base_in(cell)
            is_word = ~cell >> 63
            best ^= (best ^ (cell >> 2 * FIELD_BITS)) & is_word
            best_end ^= (best_end ^ (index + 1)) & is_word
        return best, best_end
