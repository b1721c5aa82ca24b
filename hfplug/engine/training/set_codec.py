"""Apply and undo the merges of set BPE. Cells are laid out as in `set_records`."""

from typing import final

from librt.vecs import append, pop, vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed
from hfplug.engine.training.pair_heap import PairHeap, first_of, pair_key, second_of
from hfplug.engine.training.pair_table import PairTable
from hfplug.engine.training.set_merger import unordered_key
from hfplug.engine.training.set_records import ABSENT


@final
class SetCodec:
    """It keeps nothing between calls."""

    def __init__(self, homes_: Boxed, merges_: Boxed, width: i64) -> None:
        """`homes` has each atom's dimension, and `merges` low and high parents by turns."""
        homes: vec[i32] = homes_
        merges: vec[i64] = merges_
        self.atoms = len(homes)
        self.merges = merges
        self.width = width
        self.merged = PairTable()
        for at in range(i64(0), len(merges), 2):
            low = merges[at]
            high = merges[at + 1]
            self.merged.add(pair_key(low, high), len(homes))
            homes = append(homes, min(homes[low], homes[high]))
        self.homes = homes

    def encode(self, cells_: Boxed) -> None:
        """Turn atoms into tokens, in place."""
        cells: vec[i32] = cells_
        heap = PairHeap()  # the merges that may apply, by rank
        for record in range(len(cells) // self.width):
            row = record * self.width
            end = row + self.width
            for at in range(row, end - 1):
                if cells[at] != ABSENT:
                    self._propose(heap, i64(cells[at]), cells, at + 1, end)
            while heap.size > 0:
                heap.pop()
                low = first_of(heap.key)
                high = second_of(heap.key)
                low_at = row + i64(self.homes[low])
                high_at = row + i64(self.homes[high])
                if i64(cells[low_at]) == low and i64(cells[high_at]) == high:
                    token = heap.note
                    cells[low_at] = ABSENT
                    cells[high_at] = ABSENT
                    self._propose(heap, token, cells, row, end)
                    cells[min(low_at, high_at)] = i32(token)

    def _propose(self, heap: PairHeap, token: i64, cells: vec[i32], start: i64, end: i64) -> None:
        for at in range(start, end):
            if cells[at] != ABSENT:
                key = unordered_key(token, i64(cells[at]))
                merged = self.merged.get(key)
                if merged != 0:
                    heap.push(-merged, key, merged)

    def decode(self, tokens_: Boxed, bounds_: Boxed, cells_: Boxed) -> i64:
        """Fill absent `cells` with atoms. Return the first row that fills one twice, or -1."""
        tokens: vec[i32] = tokens_
        bounds: vec[i64] = bounds_
        cells: vec[i32] = cells_
        pending = vec[i64]()
        for record in range(len(bounds) - 1):
            for index in range(bounds[record], bounds[record + 1]):
                pending = append(pending, i64(tokens[index]))
            while len(pending) > 0:
                pending, token = pop(pending)
                if token >= self.atoms:
                    at = 2 * (token - self.atoms)
                    pending = append(append(pending, self.merges[at]), self.merges[at + 1])
                    continue
                at = record * self.width + i64(self.homes[token])
                if cells[at] != ABSENT:
                    return record
                cells[at] = i32(token)
        return -1
