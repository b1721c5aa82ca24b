"""The merging loop of text BPE, with the choices of `tokenizers`' BpeTrainer.

The distinct words lie end to end in `cells`, one cell for each character, and never move.
A token's first cell holds the number of the pair that it forms with the next token, or
`_NO_PAIR`. A token of several cells holds minus its length in its second and last cells, so both
of its neighbours are one step away however long the word is.

Every occurrence of a pair is made in one step: the merge that made the newer of its two tokens.
So a pair's places are listed once, in order, and after that its count can only fall. Stale places
and stale heap entries are recognized when they are reached.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed
from hfplug.engine.training.pair_heap import PairHeap, first_of, pair_key, second_of
from hfplug.engine.training.pair_table import PairTable

_NO_PAIR: Final = 0  # at the end of a word, or where the merged token would be too long
_FETCHED: Final = 64


def _length_from(cells: vec[i32], start: i64) -> i64:
    mark = i64(cells[start + 1])
    return -mark if mark < 0 else 1


def _length_before(cells: vec[i32], end: i64) -> i64:
    mark = i64(cells[end - 1])
    return -mark if mark < 0 else 1


@final
class WordMerger:
    """Call `choose`, read `left` and `right`, call `merge` with the new token's id, and repeat."""

    def __init__(
        self,
        symbols_: Boxed,
        bounds_: Boxed,
        weights_: Boxed,
        id_limit: i64,
        min_frequency: i64,
        length_limit: i64,
    ) -> None:
        """Word i is `symbols[bounds[i]:bounds[i + 1]]`, and occurs `weights[i]` times."""
        symbols: vec[i32] = symbols_
        bounds: vec[i64] = bounds_
        weights: vec[i64] = weights_
        self.weights = weights
        self.min_frequency = min_frequency
        self.length_limit = length_limit
        self.cells = vec[i32]([0] * (len(symbols) + 2))  # with a spare cell at each end
        self.word_at = vec[i32]([0] * (len(symbols) + 2))
        # By pair number. The places of pair p are `places[ends[p - 1]:ends[p]]`.
        self.keys = vec[i64]([0])
        self.counts = vec[i64]([0])
        self.ends = vec[i64]([0])
        self.places = vec[i32]()
        # By token: the latest pair that has it before, and after, a new token.
        self.pair_before = vec[i32]([0] * id_limit)
        self.pair_after = vec[i32]([0] * id_limit)
        self.changed = vec[i32]()  # the cells that this step gave a new pair, in order
        self.heap = PairHeap()
        self.left: i64 = 0
        self.right: i64 = 0
        self.fetched: i64 = 0  # only so that the C compiler keeps the reads of `_fetch`
        self._take_census(symbols, bounds)

    def _take_census(self, symbols: vec[i32], bounds: vec[i64]) -> None:
        numbers = PairTable()
        for word in range(len(self.weights)):
            for place in range(bounds[word] + 1, bounds[word + 1]):
                key = pair_key(i64(symbols[place - 1]), i64(symbols[place]))
                pair = numbers.get(key + 1)  # a table cannot hold the key 0
                if pair == _NO_PAIR:
                    pair = self._new_pair(key)
                    numbers.add(key + 1, pair)
                self.word_at[place] = i32(word)
                self._form(place, pair, self.weights[word])
        self._enlist(1)

    def choose(self) -> bool:
        """Find the best pair. False if none is frequent enough."""
        heap = self.heap
        while heap.size > 0:
            heap.pop()
            count = self.counts[heap.note]
            if count == heap.count:
                self.left = first_of(heap.key)
                self.right = second_of(heap.key)
                return True
            if count >= self.min_frequency:
                heap.push(count, heap.key, heap.note)
        return False

    def merge(self, token: i64) -> None:
        """Replace the chosen pair by `token`, from left to right in every word."""
        pair = self.heap.note
        cells = self.cells
        places = self.places
        first_new = len(self.keys)
        first = self.ends[pair - 1]
        last = self.ends[pair]
        for index in range(first, last):
            if (index - first) & (_FETCHED - 1) == 0:
                self._fetch(index, min(index + _FETCHED, last))
            start = i64(places[index])
            if i64(cells[start]) != pair:
                continue
            weight = self.weights[i64(self.word_at[start])]
            middle = start + _length_from(cells, start)
            end = middle + _length_from(cells, middle)
            before = start - _length_before(cells, start)
            pair_before = self._dissolve(before, weight)
            pair_after = self._dissolve(middle, weight)
            cells[start] = _NO_PAIR
            mark = i32(start - end)
            cells[start + 1] = mark
            cells[end - 1] = mark

            if pair_before != _NO_PAIR and end - before < self.length_limit:
                other = first_of(self.keys[pair_before])
                if i64(self.pair_before[other]) < first_new:
                    self.pair_before[other] = i32(self._new_pair(pair_key(other, token)))
                self._form(before, i64(self.pair_before[other]), weight)
            if (
                pair_after != _NO_PAIR
                and end + _length_from(cells, end) - start < self.length_limit
            ):
                other = second_of(self.keys[pair_after])
                if i64(self.pair_after[other]) < first_new:
                    self.pair_after[other] = i32(self._new_pair(pair_key(token, other)))
                self._form(start, i64(self.pair_after[other]), weight)
        self._enlist(first_new)

    def _fetch(self, first: i64, last: i64) -> None:
        """Read what some places will need. In this bare loop their cache misses overlap."""
        cells = self.cells
        places = self.places
        word_at = self.word_at
        weights = self.weights
        seen: i64 = 0
        for index in range(first, last):
            place = i64(places[index])
            seen ^= i64(cells[place]) ^ weights[i64(word_at[place])]
        self.fetched = seen

    def _new_pair(self, key: i64) -> i64:
        self.keys = append(self.keys, key)
        self.counts = append(self.counts, 0)
        self.ends = append(self.ends, 0)
        return len(self.keys) - 1

    def _dissolve(self, place: i64, weight: i64) -> i64:
        pair = i64(self.cells[place])
        self.cells[place] = _NO_PAIR
        self.counts[pair] -= weight
        return pair

    def _form(self, place: i64, pair: i64, weight: i64) -> None:
        self.cells[place] = i32(pair)
        self.counts[pair] += weight
        # In "abab" the first cell changes twice in a row, and must be listed once.
        if len(self.changed) == 0 or i64(self.changed[len(self.changed) - 1]) != place:
            self.changed = append(self.changed, i32(place))

    def _enlist(self, first_new: i64) -> None:
        """List the places of this step's pairs, by a counting sort, and put them on the heap."""
        cells = self.cells
        ends = self.ends
        changed = self.changed
        for place in changed:
            pair = i64(cells[i64(place)])
            if pair != _NO_PAIR:
                ends[pair] += 1
        total = len(self.places)
        for pair in range(first_new, len(ends)):
            size = ends[pair]
            ends[pair] = total
            total += size
            if self.counts[pair] >= self.min_frequency:
                self.heap.push(self.counts[pair], self.keys[pair], pair)
        while len(self.places) < total:
            self.places = append(self.places, 0)
        places = self.places
        for place in changed:
            pair = i64(cells[i64(place)])
            if pair != _NO_PAIR:
                places[ends[pair]] = place
                ends[pair] += 1
        self.changed = vec[i32]()
