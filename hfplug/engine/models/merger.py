"""The heart of BPE: merge the best adjacent pair, leftmost first, until none is left.

Symbols form a linked list. `tree` is a tournament over the pairs: a leaf holds a pair's rank and
position, and each node the least of its children, so a merge costs O(log n).

Long runs go window by window, in linear time. A row of tokens is the encoding of its text exactly
when each two neighbours are the encoding of theirs. So if a window that starts at a token of the
window before begins with that same token, the two agree. If it does not, the windows are doubled.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import LARGE, Ints, bits_for, zeros
from hfplug.engine.lookup.pair_map import ABSENT, VALUE_MASK
from hfplug.engine.lookup.perfect_map import PerfectMap
from hfplug.engine.tables import MergeTable

WINDOW: Final = 512
POSITION_BITS: Final = 32
POSITION_MASK: Final = (1 << POSITION_BITS) - 1
NO_RANK: Final = 0x1F_FFFF  # ABSENT under VALUE_MASK; mypyc folds no imported constant
NO_PAIR: Final = NO_RANK << POSITION_BITS


def _set_leaf(tree: vec[i64], node: i64, entry: i64) -> None:
    tree[node] = entry
    while node > 1:
        entry = min(entry, tree[node ^ 1])
        node >>= 1
        tree[node] = entry


@final
class Merger:
    def __init__(self, table: MergeTable) -> None:
        self.ranks = PerfectMap(table.ranks)
        self.merged: vec[i32] = table.merged
        self.tokens = Ints()  # the result,
        self.ends = Ints()  # and the symbol at which each of its tokens ends
        self.last_rank: i64 = ABSENT
        self.symbols = zeros(WINDOW)
        self.after = zeros(WINDOW)
        self.before = zeros(WINDOW)
        self.tree = vec[i64]([0] * (2 * WINDOW))

    def merge(self, symbols: Ints) -> None:
        window: i64 = WINDOW
        self.tokens.reserve(symbols.size)
        self.ends.reserve(symbols.size)
        while not self._merge_in_windows(symbols, window):
            window *= 2
            if window > len(self.symbols):
                self._resize(window)

    def release(self) -> None:
        self.tokens.release()
        self.ends.release()
        if len(self.symbols) > LARGE:
            self._resize(WINDOW)

    def _resize(self, window: i64) -> None:
        self.symbols = zeros(window)
        self.after = zeros(window)
        self.before = zeros(window)
        self.tree = vec[i64]([0] * (2 * window))

    def _merge_in_windows(self, symbols: Ints, window: i64) -> bool:
        tokens = self.tokens
        ends = self.ends
        tokens.size = ends.size = 0
        start: i64 = 0
        expected: i64 = ABSENT
        while start < symbols.size:
            first = tokens.size
            end = min(start + window, symbols.size)
            self._merge_window(symbols.items, start, end)
            if expected != ABSENT and ends.at(first) != expected:
                return False
            if end == symbols.size:
                break
            # The last quarter may still change with what follows.
            kept = tokens.size - 1
            while kept > first and ends.at(kept) > end - window // 4:
                kept -= 1
            start = ends.at(kept - 1) if kept > first else start
            if kept == first or end - start > window // 2:
                return False
            expected = ends.at(kept)
            tokens.size = ends.size = kept
        return True

    def _merge_window(self, source: vec[i32], start: i64, end: i64) -> None:
        symbols = self.symbols
        after = self.after
        before = self.before
        tree = self.tree
        size = end - start
        leaves: i64 = 1 << bits_for(size)
        for at in range(size):
            symbols[at] = source[start + at]
            after[at] = i32(at + 1)
            before[at] = i32(at - 1)
        for at in range(size - 1):
            tree[leaves + at] = self._entry(symbols[at], symbols[at + 1], at)
        for at in range(size - 1, leaves):
            tree[leaves + at] = NO_PAIR
        node = leaves
        while node > 1:
            node -= 1
            tree[node] = min(tree[2 * node], tree[2 * node + 1])

        while tree[1] < NO_PAIR:
            at = tree[1] & POSITION_MASK
            self.last_rank = tree[1] >> POSITION_BITS
            token = self.merged[self.last_rank] if len(self.merged) else i32(self.last_rank)
            gone = i64(after[at])
            left = i64(before[at])
            right = i64(after[gone])
            symbols[at] = token
            after[at] = i32(right)
            entry: i64 = NO_PAIR
            if right < size:
                before[right] = i32(at)
                entry = self._entry(token, symbols[right], at)
            if left >= 0:
                _set_leaf(tree, leaves + left, self._entry(symbols[left], token, left))
            _set_leaf(tree, leaves + gone, NO_PAIR)
            _set_leaf(tree, leaves + at, entry)

        at = 0
        while at < size:
            self.tokens.push(i64(symbols[at]))
            at = i64(after[at])
            self.ends.push(start + at)

    def _entry(self, left: i32, right: i32, position: i64) -> i64:
        return (self.ranks.get(i64(left), i64(right)) & VALUE_MASK) << POSITION_BITS | position
