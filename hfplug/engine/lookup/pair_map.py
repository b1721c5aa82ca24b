"""A hash map from two small numbers to a third, for merges and compositions.

A slot is one word: a flag, 21 bits for each half of the key, and 21 for the value plus one. Two
slots make a bucket, and both are compared without a branch, so that a processor need not guess
whether a key is there. The flag of a bucket's first slot says that some key went on to the next.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.ints import GOLDEN, Boxed, bits_for, zeros

KEY_BITS: Final = 21
VALUE_BITS: Final = 21
VALUE_MASK: Final = (1 << VALUE_BITS) - 1
KEY_LIMIT: Final = 1 << KEY_BITS
KEY_MASK: Final = (1 << 2 * KEY_BITS) - 1
KEY_FIELD: Final = KEY_MASK << VALUE_BITS
BUCKET_MASK: Final = 0xFF_FFFF
OVERFLOWED: Final[u64] = 1 << 63
ABSENT: Final = -1
BATCH: Final = 1 << 11  # the most pairs that `get_all` takes


def _hash(key: u64) -> i64:
    return i64((key >> VALUE_BITS) * GOLDEN >> 40 & BUCKET_MASK)


def _value_if_same(slot: u64, key: u64) -> i64:
    return i64(slot & VALUE_MASK) & -i64(slot & KEY_FIELD == key)


@final
class PairMap:
    def __init__(self, slots: vec[u64]) -> None:
        self.slots = slots
        self.buckets = zeros(BATCH)
        self.touched: u64 = 0

    def get(self, left: i64, right: i64) -> i64:
        key = u64(left << KEY_BITS | right) << VALUE_BITS
        mask: i64 = len(self.slots) - 2
        index = _hash(key) & mask
        while True:
            second = self.slots[index + 1]
            first = self.slots[index]
            found = _value_if_same(first, key) | _value_if_same(second, key)
            if i64(first >> 63) <= found:
                return found - 1
            index = (index + 2) & mask

    def get_all(self, pairs: vec[i64], count: i64) -> None:
        """Replace each `left << KEY_BITS | right` by its value. They wait for memory together."""
        slots = self.slots
        buckets = self.buckets
        assert len(pairs) == BATCH and len(buckets) == BATCH and count <= BATCH
        mask = (len(slots) - 2) & BUCKET_MASK
        for index in range(count):
            buckets[index] = i32(_hash(u64(pairs[index] & KEY_MASK) << VALUE_BITS) & mask)
        touched: u64 = 0
        for index in range(count):
            bucket = i64(buckets[index]) & BUCKET_MASK
            touched ^= slots[bucket] ^ slots[bucket + 1]  # they may lie in two cache lines
        self.touched = touched
        for index in range(count):
            pair = pairs[index] & KEY_MASK
            key = u64(pair) << VALUE_BITS
            bucket = i64(buckets[index]) & BUCKET_MASK
            first = slots[bucket]
            found = _value_if_same(first, key) | _value_if_same(slots[bucket + 1], key)
            if i64(first >> 63) > found:
                found = self.get(pair >> KEY_BITS, pair & (KEY_LIMIT - 1)) + 1
            pairs[index] = found - 1

    def put(self, left: i64, right: i64, value: i64) -> None:
        key = u64(left << KEY_BITS | right) << VALUE_BITS
        slots = self.slots
        index = _hash(key) & (len(slots) - 2)
        while slots[index] != 0 and slots[index] & KEY_FIELD != key:
            if index & 1:
                slots[index - 1] |= OVERFLOWED
            index = (index + 1) & (len(slots) - 1)
        slots[index] = slots[index] & OVERFLOWED | key | u64(value + 1)


def empty_pair_map(capacity: i64) -> PairMap:
    return PairMap(vec[u64]([0] * (1 << bits_for(2 * capacity + 1))))


def number_pairs(lefts_: Boxed, rights_: Boxed) -> PairMap:
    """Map each pair to its position. Of equal pairs the last counts."""
    lefts: vec[i32] = lefts_
    rights: vec[i32] = rights_
    pairs = empty_pair_map(len(lefts))
    for index in range(len(lefts)):
        pairs.put(i64(lefts[index]), i64(rights[index]), index)
    return pairs
