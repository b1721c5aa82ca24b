"""A heap of pairs of tokens: the greatest count first, and the smallest pair among equals."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

_ID_BITS: Final = 32
_ID_MASK: Final = 0xFFFFFFFF
_STRIDE: Final = 3  # an entry is a count, a key and a note


def pair_key(first: i64, second: i64) -> i64:
    """One integer that sorts as `(first, second)` does."""
    return (first << _ID_BITS) | second


def first_of(key: i64) -> i64:
    return key >> _ID_BITS


def second_of(key: i64) -> i64:
    return key & _ID_MASK


def _beats(count: i64, key: i64, other_count: i64, other_key: i64) -> bool:
    return count > other_count or (count == other_count and key < other_key)


def _put(entries: vec[i64], at: i64, count: i64, key: i64, note: i64) -> None:
    entries[at] = count
    entries[at + 1] = key
    entries[at + 2] = note


@final
class PairHeap:
    """A binary heap. `pop` leaves what it took in `count`, `key` and `note`."""

    def __init__(self) -> None:
        self.entries = vec[i64]()
        self.size: i64 = 0
        self.count: i64 = 0
        self.key: i64 = 0
        self.note: i64 = 0

    def push(self, count: i64, key: i64, note: i64) -> None:
        hole = self.size
        self.size += 1
        while len(self.entries) < self.size * _STRIDE:
            self.entries = append(self.entries, 0)
        entries = self.entries
        while hole > 0:
            parent = (hole - 1) >> 1
            at = parent * _STRIDE
            if not _beats(count, key, entries[at], entries[at + 1]):
                break
            _put(entries, hole * _STRIDE, entries[at], entries[at + 1], entries[at + 2])
            hole = parent
        _put(entries, hole * _STRIDE, count, key, note)

    def pop(self) -> None:
        entries = self.entries
        self.count = entries[0]
        self.key = entries[1]
        self.note = entries[2]
        self.size -= 1
        last = self.size * _STRIDE
        count = entries[last]
        key = entries[last + 1]
        hole: i64 = 0
        child: i64 = _STRIDE
        while child < last:
            sibling = child + _STRIDE
            if sibling < last and _beats(
                entries[sibling], entries[sibling + 1], entries[child], entries[child + 1]
            ):
                child = sibling
            if not _beats(entries[child], entries[child + 1], count, key):
                break
            _put(entries, hole, entries[child], entries[child + 1], entries[child + 2])
            hole = child
            child = 2 * hole + _STRIDE
        _put(entries, hole, count, key, entries[last + 2])
