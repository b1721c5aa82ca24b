"""A hash map from two small numbers to a third, for merges, trie edges and compositions.

A slot is one word: 21 bits for each half of the key, then 22 for the value plus one. Zero is an
empty slot. Collisions probe onwards, and at most half of the slots are used.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.ints import bits_for, scramble

KEY_BITS: Final = 21
VALUE_BITS: Final = 22
VALUE_MASK: Final = (1 << VALUE_BITS) - 1
KEY_LIMIT: Final = 1 << KEY_BITS
ABSENT: Final = -1


@final
class PairMap:
    def __init__(self, slots: vec[u64]) -> None:
        self.slots = slots
        self.shift = u64(64 - bits_for(len(slots)))

    def get(self, left: i64, right: i64) -> i64:
        return i64(self.slots[self._find(u64(left << KEY_BITS | right))] & VALUE_MASK) - 1

    def put(self, left: i64, right: i64, value: i64) -> None:
        key = u64(left << KEY_BITS | right)
        self.slots[self._find(key)] = key << VALUE_BITS | u64(value + 1)

    def _find(self, key: u64) -> i64:
        index = i64(scramble(key) >> (self.shift & 63))
        while True:
            slot = self.slots[index]
            if slot >> VALUE_BITS == key or slot == 0:
                return index
            index = (index + 1) & (len(self.slots) - 1)


def empty_pair_map(capacity: i64) -> PairMap:
    return PairMap(vec[u64]([0] * (1 << bits_for(2 * capacity + 1))))


def number_pairs(lefts: vec[i32], rights: vec[i32]) -> PairMap:
    """Map each pair to its position. Of equal pairs the last counts."""
    pairs = empty_pair_map(len(lefts))
    for index in range(len(lefts)):
        pairs.put(i64(lefts[index]), i64(rights[index]), index)
    return pairs
