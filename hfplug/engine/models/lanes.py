"""BPE on many short pieces in step.

One piece alone waits for the table of merges after each merge. Here every piece has a *lane*, and a
round makes one merge in each lane, and then ranks all the new pairs together.

A lane is a run of cells, linked both ways, with NO_LANE at its ends. A cell's entry is the rank of
the pair that starts there, and then the cell's own number, so the least entry is the next merge.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Ints, zeros
from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.lookup.pair_map import KEY_BITS, VALUE_MASK
from hfplug.engine.lookup.perfect_map import BATCH, PerfectMap
from hfplug.engine.models.base import Tokens
from hfplug.engine.models.merger import Merger

NO_LANE: Final = 0  # a cell that belongs to no lane, and may be written
LONGEST_LANE: Final = 64  # finding the least entry takes time for each cell
CELL_BITS: Final = 11
CELL_MASK: Final = (1 << CELL_BITS) - 1
GROUP: Final = 8  # a lane has whole groups of cells
CELLS: Final = CELL_MASK + 1 + GROUP
NO_RANK: Final = 0x1F_FFFF  # ABSENT under VALUE_MASK; mypyc folds no imported constant
NO_PAIR: Final = NO_RANK << CELL_BITS

SMALL_PAIRS: Final = 1 << 16


def _rank_small_units(ranks: PerfectMap, alphabet: CharTable) -> vec[i32]:
    """The rank of each pair of units below 256. Half of all pairs to be ranked are such."""
    grid = vec[i32]([NO_RANK] * SMALL_PAIRS)
    for first in range(i64(256)):
        if (left := alphabet.get(first)) >= 0:
            for second in range(i64(256)):
                if (right := alphabet.get(second)) >= 0:
                    grid[first << 8 | second] = i32(ranks.get(left, right) & VALUE_MASK)
    return grid


@final
class Lanes:
    def __init__(self, merger: Merger, alphabet: CharTable) -> None:
        self.alphabet = alphabet
        self.first_ranks = _rank_small_units(merger.ranks, alphabet)
        self.ranks = merger.ranks
        self.merged = merger.merged
        self.symbols = zeros(CELLS)
        self.after = zeros(CELLS)
        self.before = zeros(CELLS)
        self.entries = vec[i64]([0] * CELLS)
        self.used: i64 = GROUP
        self.active = zeros(CELLS)  # the end and the start of each lane that may still merge
        self.active_count: i64 = 0
        self.chosen = vec[i64]([0] * CELLS)  # the entry of each one's latest merge
        self.unranked = zeros(CELLS)  # the cells whose pairs are new
        self.unranked_count: i64 = 0
        self.pairs = vec[i64]([0] * BATCH)
        self.touched: i32 = 0

    def clear(self) -> None:
        self.used = GROUP
        self.active_count = self.unranked_count = 0

    def has_room(self) -> bool:
        return self.used + LONGEST_LANE <= CELL_MASK

    def touch_first_ranks(self, units: vec[i32], size: i64) -> None:
        """So that `add` need not wait for them one by one."""
        first_ranks = self.first_ranks
        assert len(first_ranks) == SMALL_PAIRS
        pair: i64 = 0
        touched: i32 = 0
        for at in range(size):
            pair = pair << 8 & 0xFF00 | i64(units[at]) & 0xFF
            touched ^= first_ranks[pair]
        self.touched = touched

    def add(self, units: vec[i32], start: i64, end: i64) -> i64:
        """The lane of a piece, or NO_LANE if it is long or has a unit that is no token."""
        if end - start > LONGEST_LANE:
            return NO_LANE
        symbols = self.symbols
        after = self.after
        before = self.before
        unranked = self.unranked
        entries = self.entries
        assert len(symbols) == CELLS and len(after) == CELLS and len(before) == CELLS
        assert len(unranked) == CELLS and len(entries) == CELLS
        first_ranks = self.first_ranks
        assert len(first_ranks) == SMALL_PAIRS
        lane = cell = self.used & CELL_MASK
        count = self.unranked_count
        for at in range(start, end):
            unit = i64(units[at])
            symbol = self.alphabet.get(unit)
            if symbol < 0:
                return NO_LANE
            cell &= CELL_MASK
            symbols[cell] = i32(symbol)
            after[cell] = i32(cell + 1)
            before[cell] = i32(cell - 1)
            following = i64(units[at + 1])
            rank = i64(first_ranks[(unit << 8 | following) & (SMALL_PAIRS - 1)])
            entries[cell] = rank << CELL_BITS | cell
            unranked[count & CELL_MASK] = i32(cell)
            count += i64(unit | following > 0xFF)
            cell += 1
        last = (cell - 1) & CELL_MASK
        before[lane] = after[last] = NO_LANE
        for spare in range(i64(GROUP)):
            entries[last + spare] = NO_PAIR
        self.unranked_count = count - 1  # the last cell was counted, as PIECE_END follows it
        self.used = (last + GROUP) & -GROUP
        self.active[self.active_count] = i32(last << CELL_BITS | lane)
        self.active_count += 1
        return lane

    def merge(self) -> None:
        while self.active_count > 0:
            self._rank_pairs()
            self._merge_once_in_each()
            if len(self.merged) > 0:
                self._name_merged()

    def read(self, lane: i64, out: Ints) -> None:
        """Append the tokens of a merged lane."""
        size = out.size
        ids = out.reserve(size + LONGEST_LANE)
        while lane != NO_LANE:
            ids[size] = self.symbols[lane]
            size += 1
            lane = i64(self.after[lane])
        out.size = size

    def place(self, lane: i64, start: i64, end: i64, out: Tokens) -> None:
        """Append where those tokens start and end, given where their piece does."""
        cell = lane
        while cell != NO_LANE:
            out.starts.push(start + cell - lane)
            cell = i64(self.after[cell])
            out.ends.push(end if cell == NO_LANE else start + cell - lane)

    def _rank_pairs(self) -> None:
        symbols = self.symbols
        after = self.after
        unranked = self.unranked
        entries = self.entries
        pairs = self.pairs
        assert len(symbols) == CELLS and len(after) == CELLS and len(unranked) == CELLS
        assert len(entries) == CELLS and len(pairs) == BATCH
        count = self.unranked_count & CELL_MASK
        for index in range(count):
            cell = i64(unranked[index]) & CELL_MASK
            right = symbols[i64(after[cell]) & CELL_MASK]
            pairs[index] = i64(symbols[cell]) << KEY_BITS | i64(right)
        self.ranks.get_all(pairs, count)
        for index in range(count):
            cell = i64(unranked[index]) & CELL_MASK
            entries[cell] = (pairs[index] & VALUE_MASK) << CELL_BITS | cell

    def _name_merged(self) -> None:
        """Turn ranks into ids. In a loop of its own, these loads too wait for memory together."""
        symbols = self.symbols
        chosen = self.chosen
        merged = self.merged
        assert len(symbols) == CELLS and len(chosen) == CELLS
        for index in range(self.active_count & CELL_MASK):
            symbols[chosen[index] & CELL_MASK] = merged[chosen[index] >> CELL_BITS & VALUE_MASK]

    def _merge_once_in_each(self) -> None:
        after = self.after
        before = self.before
        unranked = self.unranked
        entries = self.entries
        active = self.active
        chosen = self.chosen
        symbols = self.symbols
        assert len(after) == CELLS and len(before) == CELLS and len(unranked) == CELLS
        assert len(entries) == CELLS and len(active) == CELLS and len(chosen) == CELLS
        assert len(symbols) == CELLS
        still: i64 = 0
        count: i64 = 0
        for index in range(self.active_count & CELL_MASK):
            lane = active[index]
            group = i64(lane) & CELL_MASK
            last = i64(lane) >> CELL_BITS & CELL_MASK
            best: i64 = NO_PAIR
            while group < last:
                for offset in range(i64(GROUP)):
                    best = min(best, entries[(group & CELL_MASK) + offset])
                group += GROUP
            if best >= NO_PAIR:
                continue
            cell = best & CELL_MASK
            gone = i64(after[cell]) & CELL_MASK
            right = i64(after[gone]) & CELL_MASK
            symbols[cell] = i32(best >> CELL_BITS & VALUE_MASK)
            after[cell] = i32(right)
            before[right] = i32(cell)
            entries[cell] = entries[gone] = NO_PAIR
            left = before[cell]
            unranked[count & CELL_MASK] = left
            count += i64(left != NO_LANE)
            unranked[count & CELL_MASK] = i32(cell)
            count += i64(right != NO_LANE)
            active[still & CELL_MASK] = lane
            chosen[still & CELL_MASK] = best
            still += 1
        self.active_count = still
        self.unranked_count = count
