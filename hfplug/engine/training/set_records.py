"""Records of unordered tokens, indexed by token, for set BPE.

`cells` is a table of records by dimensions. A token sits in the cell of its lowest dimension, its
home, so whether a record holds a token is one look-up. Other cells are `ABSENT`.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed
from hfplug.engine.training.pair_heap import pair_key

ABSENT: Final = -1
_FETCHED: Final = 64


@final
class SetRecords:
    def __init__(self, cells_: Boxed, weights_: Boxed, homes_: Boxed, id_limit: i64) -> None:
        """`homes` has each atom's dimension. Every weight is positive."""
        cells: vec[i32] = cells_
        weights: vec[i64] = weights_
        homes: vec[i32] = homes_
        self.cells = cells
        self.weights = weights
        self.homes = homes
        self.width = i64(homes[len(homes) - 1]) + 1
        # The records that hold token t, and some that no longer do: `holders[starts[t]:ends[t]]`.
        self.starts = vec[i64]([0] * id_limit)
        self.ends = vec[i64]([0] * id_limit)
        self.holders = vec[i32]()
        # What `tally` found: a weight for each token, and the tokens for which that is not 0.
        self.shared = vec[i64]([0] * id_limit)
        self.companions = vec[i32]()
        self.fetched: i64 = 0  # only so that the C compiler keeps the reads of `_fetch`
        self._index()

    def _index(self) -> None:
        cells = self.cells
        ends = self.ends
        for cell in cells:
            if cell != ABSENT:
                ends[i64(cell)] += 1
        total: i64 = 0
        for atom in range(len(self.homes)):
            self.starts[atom] = total
            total += ends[atom]
            ends[atom] = self.starts[atom]
        holders = vec[i32]([0] * total)
        for record in range(len(self.weights)):
            for at in range(record * self.width, (record + 1) * self.width):
                atom = i64(cells[at])
                if atom != ABSENT:
                    holders[ends[atom]] = i32(record)
                    ends[atom] += 1
        self.holders = holders

    def census(self) -> tuple[vec[i64], vec[i64]]:
        """The key and the weight of every pair of atoms that some record holds."""
        keys = vec[i64]()
        counts = vec[i64]()
        for atom in range(len(self.homes)):
            next_dimension = i64(self.homes[atom]) + 1
            if next_dimension == self.width:
                break
            self.tally(atom, next_dimension)
            for other in self.companions:
                keys = append(keys, pair_key(atom, i64(other)))
                counts = append(counts, self.shared[i64(other)])
        return keys, counts

    def tally(self, token: i64, first_dimension: i64) -> None:
        """Weigh the tokens, from `first_dimension` on, in the records listed for `token`."""
        cells = self.cells
        shared = self.shared
        width = self.width
        for companion in self.companions:
            shared[i64(companion)] = 0
        companions = vec[i32]()
        start = self.starts[token]
        end = self.ends[token]
        for index in range(start, end):
            if (index - start) & (_FETCHED - 1) == 0:
                self._fetch(index, min(index + _FETCHED, end), first_dimension, width - 1, True)
            record = i64(self.holders[index])
            weight = self.weights[record]
            for at in range(record * width + first_dimension, (record + 1) * width):
                other = i64(cells[at])
                if other != ABSENT and other != token:
                    if shared[other] == 0:
                        companions = append(companions, i32(other))
                    shared[other] += weight
        self.companions = companions

    def _fetch(self, start: i64, end: i64, one: i64, other: i64, weighed: bool) -> None:
        """Read two cells of some holders ahead of use. In this bare loop cache misses overlap."""
        cells = self.cells
        weights = self.weights
        holders = self.holders
        width = self.width
        seen: i64 = 0
        for index in range(start, end):
            record = i64(holders[index])
            row = record * width
            seen ^= i64(cells[row + one] ^ cells[row + other])
            if weighed:
                seen ^= weights[record]
        self.fetched = seen

    def merge(self, rare: i64, common: i64) -> i64:
        """Put a new token in place of these two wherever both are held, and return it."""
        if self.ends[rare] - self.starts[rare] > self.ends[common] - self.starts[common]:
            rare, common = common, rare
        cells = self.cells
        rare_home = i64(self.homes[rare])
        common_home = i64(self.homes[common])
        home = min(rare_home, common_home)
        token = len(self.homes)
        self.homes = append(self.homes, i32(home))
        self.starts[token] = len(self.holders)
        start = self.starts[rare]
        end = self.ends[rare]
        kept = start
        for index in range(start, end):
            if (index - start) & (_FETCHED - 1) == 0:
                self._fetch(index, min(index + _FETCHED, end), rare_home, common_home, False)
            record = self.holders[index]
            row = i64(record) * self.width
            if i64(cells[row + rare_home]) != rare:
                continue
            if i64(cells[row + common_home]) == common:
                cells[row + rare_home] = ABSENT
                cells[row + common_home] = ABSENT
                cells[row + home] = i32(token)
                self.holders = append(self.holders, record)
            else:
                self.holders[kept] = record
                kept += 1
        self.ends[rare] = kept
        self.ends[token] = len(self.holders)
        return token
