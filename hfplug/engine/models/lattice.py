"""Every token that occurs in a block of a queue.

The trie is walked from all positions in step, with no branch, so that they wait for memory
together. What is found is an *edge*: its token, length and start in one word. A character that is
no token by itself gives an edge too, whose token is ABSENT.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import zeros
from hfplug.engine.lookup.trie import FIELD_BITS, FIELD_MASK, ROOT, Trie, base_in, unit_in
from hfplug.engine.models.queue import PIECE_END

START_BITS: Final = 10
STARTS: Final = 1 << START_BITS
START_MASK: Final = STARTS - 1
LENGTH_SHIFT: Final = 21
LENGTH_MASK: Final = (1 << LENGTH_SHIFT) - 1
TOKEN_SHIFT: Final = 2 * LENGTH_SHIFT  # as in a cell of the trie
TOKEN_FIELD: Final = -1 << TOKEN_SHIFT


@final
class Lattice:
    def __init__(self, trie: Trie, scores: vec[float]) -> None:
        """`scores` has that of an unknown character, and then each token's."""
        self.cells = trie.cells
        self.token_scores = scores
        self.edges = vec[i64]([0] * STARTS)  # the result, in the order of their starts
        self.scores = vec[float]([0.0] * STARTS)  # of each edge
        self.found = vec[i64]([0] * STARTS)  # in the order of their lengths
        self.size: i64 = 0
        self.counts = zeros(STARTS)  # of the edges from each start
        self.walks = vec[i64]([0] * STARTS)  # each one's node, and then its start
        self.places = vec[i64]([0] * STARTS)  # its next unit, and then the cell to look at
        self.reached = vec[i64]([0] * STARTS)  # what that holds

    def find(self, units: vec[i32], first: i64, count: i64) -> None:
        """Find the edges from `count` positions, up to STARTS. Their starts count from `first`."""
        walks = self.walks
        counts = self.counts
        assert len(walks) == STARTS and len(counts) == STARTS and count <= STARTS
        walking: i64 = 0
        for start in range(count):
            counts[start] = 0
            walks[walking & START_MASK] = ROOT << START_BITS | start
            walking += i64(units[first + start] != PIECE_END)
        self.size = 0
        length: i64 = 1
        while walking > 0:
            if self.size + walking > len(self.found):
                self._grow()
            walking = self._step(units, first + length - 1, length, walking)
            length += 1
        self._sort(count)
        self._score()

    def _step(self, units: vec[i32], offset: i64, length: i64, walking: i64) -> i64:
        """Take one step in each walk, and return how many go on."""
        cells = self.cells
        walks = self.walks
        places = self.places
        reached = self.reached
        counts = self.counts
        found = self.found
        assert len(walks) == len(places) == len(reached) == len(counts) == STARTS
        assert walking <= STARTS
        mask = (len(cells) - 1) & FIELD_MASK
        for index in range(walking):
            unit = i64(units[offset + (walks[index] & START_MASK)])
            places[index] = unit << FIELD_BITS | ((walks[index] >> START_BITS) + unit) & mask
        for index in range(walking):
            reached[index] = cells[places[index] & FIELD_MASK]
        size = self.size
        still: i64 = 0
        for index in range(walking):
            start = walks[index] & START_MASK
            cell = reached[index]
            is_child = -i64(unit_in(cell) == places[index] >> FIELD_BITS)
            cell = cell & is_child | TOKEN_FIELD & ~is_child  # else a leaf with no token
            is_edge = i64(cell >= 0) | i64(length == 1)
            found[size] = cell & TOKEN_FIELD | length << LENGTH_SHIFT | start
            size += is_edge
            counts[start] += i32(is_edge)
            walks[still & START_MASK] = base_in(cell) << START_BITS | start
            still += i64(base_in(cell) != 0)
        self.size = size
        return still

    def _sort(self, count: i64) -> None:
        counts = self.counts
        found = self.found
        edges = self.edges
        assert len(counts) == STARTS and count <= STARTS
        total: i32 = 0
        for start in range(count):
            total += counts[start]
            counts[start] = total
        for index in range(self.size):
            edge = found[index]
            place = counts[edge & START_MASK] - 1
            counts[edge & START_MASK] = place
            edges[i64(place)] = edge

    def _score(self) -> None:
        edges = self.edges
        scores = self.scores
        token_scores = self.token_scores
        for index in range(self.size):
            scores[index] = token_scores[(edges[index] >> TOKEN_SHIFT) + 1]

    def _grow(self) -> None:
        self.edges = vec[i64]([0] * (2 * len(self.found)))
        self.scores = vec[float]([0.0] * len(self.edges))
        found = vec[i64]([0] * len(self.edges))
        for index in range(self.size):
            found[index] = self.found[index]
        self.found = found
