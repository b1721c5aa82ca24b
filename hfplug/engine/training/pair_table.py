"""A hash table from a pair of tokens to a number, which is 0 until something is added."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from hfplug.engine.training.pair_heap import first_of, second_of

_FREE: Final = 0  # the key of the pair (0, 0), which is never stored
# Both are below 2**31, so that the hash never overflows.
_FIRST_FACTOR: Final = 0x61C88647
_SECOND_FACTOR: Final = 0x7FEB352D
_FETCHED: Final = 64


def _first_slot(key: i64, mask: i64) -> i64:
    mixed = first_of(key) * _FIRST_FACTOR + second_of(key) * _SECOND_FACTOR
    return (mixed ^ (mixed >> 19)) & mask


def _find(slots: vec[i64], key: i64) -> i64:
    """The slot that holds `key`, or the free one where it belongs."""
    mask = len(slots) - 2
    at = _first_slot(key, mask)
    while slots[at] != key and slots[at] != _FREE:
        at = (at + 2) & mask
    return at


@final
class PairTable:
    """Open addressing. A slot is a key and then its value, and at most 3 in 4 are in use."""

    def __init__(self) -> None:
        self.slots = vec[i64]([0] * 32)
        self.size: i64 = 0
        self.fetched: i64 = 0  # only so that the C compiler keeps the reads ahead

    def get(self, key: i64) -> i64:
        slots = self.slots
        return slots[_find(slots, key) + 1]

    def add(self, key: i64, amount: i64) -> None:
        self.reserve(self.size + 1)
        slots = self.slots
        at = _find(slots, key)
        if slots[at] == _FREE:
            slots[at] = key
            self.size += 1
        slots[at + 1] += amount

    def add_all(self, keys: vec[i64], amounts: vec[i64]) -> None:
        for start in range(i64(0), len(keys), _FETCHED):
            end = min(start + _FETCHED, len(keys))
            # Read the slots ahead of their use. In this bare loop their cache misses overlap.
            slots = self.slots
            seen: i64 = 0
            for index in range(start, end):
                seen ^= slots[_first_slot(keys[index], len(slots) - 2)]
            self.fetched = seen
            for index in range(start, end):
                self.add(keys[index], amounts[index])

    def reserve(self, pairs: i64) -> None:
        old = self.slots
        length = len(old)
        if 8 * pairs <= 3 * length:
            return
        while 4 * pairs > length:
            length *= 2
        slots = vec[i64]([0] * length)
        for source in range(i64(0), len(old), 2):
            if old[source] != _FREE:
                at = _find(slots, old[source])
                slots[at] = old[source]
                slots[at + 1] = old[source + 1]
        self.slots = slots
