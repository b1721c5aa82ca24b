"""The merging loop of set BPE.

When a and b merge into t, every other token x in the records that change loses the same weight
from (a, x) and from (b, x) as (t, x) gains. So one tally of those records keeps all counts exact.
A count never rises after that, so a stale heap entry is put right when it comes to the top.
"""

from typing import final

from librt.vecs import append, vec
from mypy_extensions import i64

from hfplug.engine.ints import Boxed
from hfplug.engine.training.pair_heap import PairHeap, first_of, pair_key, second_of
from hfplug.engine.training.pair_table import PairTable
from hfplug.engine.training.set_records import SetRecords


def unordered_key(one: i64, other: i64) -> i64:
    return pair_key(one, other) if one < other else pair_key(other, one)


@final
class SetMerger:
    def __init__(self, records: SetRecords, keys_: Boxed, counts_: Boxed) -> None:
        """`keys` and `counts` are the census of `records`."""
        keys: vec[i64] = keys_
        counts: vec[i64] = counts_
        self.records = records
        self.counts = PairTable()
        self.heap = PairHeap()
        self.merges = vec[i64]()  # low and high parent, by turns
        self.heap_pops: i64 = 0
        self.counter_updates: i64 = 0
        self.counts.reserve(len(keys))
        self.counts.add_all(keys, counts)
        for index in range(len(keys)):
            self.heap.push(counts[index], keys[index], 0)

    def merge_best(self) -> i64:
        """Merge the heaviest pair and return its weight, or 0 if no pair is left."""
        heap = self.heap
        while heap.size > 0:
            heap.pop()
            self.heap_pops += 1
            count = self.counts.get(heap.key)
            if count == heap.count:
                self._merge(first_of(heap.key), second_of(heap.key))
                return count
            if count > 0:
                heap.push(count, heap.key, 0)
        return 0

    def _merge(self, low: i64, high: i64) -> None:
        records = self.records
        self.merges = append(append(self.merges, low), high)
        token = records.merge(low, high)
        records.tally(token, 0)
        updates = 3 * len(records.companions)
        keys = vec[i64]([0] * updates)
        amounts = vec[i64]([0] * updates)
        at: i64 = 0
        for companion in records.companions:
            other = i64(companion)
            weight = records.shared[other]
            keys[at], amounts[at] = unordered_key(low, other), -weight
            keys[at + 1], amounts[at + 1] = unordered_key(high, other), -weight
            keys[at + 2], amounts[at + 2] = pair_key(other, token), weight
            at += 3
            self.heap.push(weight, pair_key(other, token), 0)
        self.counts.add_all(keys, amounts)
        self.counter_updates += updates
