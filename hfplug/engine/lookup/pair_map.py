"""A hash map from two small numbers to a third, for building tables.

A slot has 21 bits for each half of the key, and 21 for the value plus one. A free one is 0.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, u64

from hfplug.engine.ints import bits_for, scramble

KEY_BITS: Final = 21
VALUE_BITS: Final = 21
VALUE_MASK: Final = (1 << VALUE_BITS) - 1
KEY_LIMIT: Final = 1 << KEY_BITS
KEY_MASK: Final = (1 << 2 * KEY_BITS) - 1
ABSENT: Final = -1


@final
class PairMap:
    def __init__(self, capacity: i64) -> None:
        self.slots = vec[i64]([0] * (1 << bits_for(2 * capacity + 1)))

    def get(self, left: i64, right: i64) -> i64:
        return (self.slots[self._find(left << KEY_BITS | right)] & VALUE_MASK) - 1

    def put(self, left: i64, right: i64, value: i64) -> None:
        key = left << KEY_BITS | right
        self.slots[self._find(key)] = key << VALUE_BITS | value + 1

    def _find(self, key: i64) -> i64:
        slots = self.slots
        index = i64(scramble(u64(key)) >> 32) * len(slots) >> 32
        while slots[index] != 0 and slots[index] >> VALUE_BITS != key:
            index = (index + 1) & (len(slots) - 1)
        return index
