"""A hash map from words, as runs of characters or bytes, to numbers.

`pool` holds one record after another: the value, the length, the units. A slot has 32 bits of the
word's hash, then the record's position plus one, so most wrong slots cost no visit to the pool.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.ints import LOW_HALF, Boxed, Ints, bits_for, scramble
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.tables import WordMapTable

HEADER: Final = 2
POOL_LIMIT: Final = 2**31 - 1


def _hash(units: vec[i32], start: i64, end: i64) -> u64:
    state: u64 = 0
    for index in range(start, end):
        state = scramble(state ^ u64(i64(units[index]) + 1))
    return scramble(state ^ state >> 32) >> 32


@final
class WordMap:
    def __init__(self, slots: vec[u64], pool: Ints) -> None:
        self.slots = slots
        self.pool = pool
        self.count: i64 = 0

    def get(self, units: vec[i32], start: i64, end: i64) -> i64:
        slot = self.slots[self._find(_hash(units, start, end), units, start, end)]
        if slot == 0:
            return ABSENT
        return self.pool.at(i64(slot & LOW_HALF) - 1)

    def setdefault(self, units: vec[i32], start: i64, end: i64, value: i64) -> i64:
        code = _hash(units, start, end)
        index = self._find(code, units, start, end)
        if self.slots[index] != 0:
            return self.pool.at(i64(self.slots[index] & LOW_HALF) - 1)
        pool = self.pool
        if pool.size + HEADER + end - start > POOL_LIMIT:
            raise ValueError("the distinct words hold over 2**31 characters: use less text")
        self.slots[index] = code << 32 | u64(pool.size + 1)
        pool.push(value)
        pool.push(end - start)
        for at in range(start, end):
            pool.push(i64(units[at]))
        self.count += 1
        if 2 * self.count > len(self.slots):
            self._grow()
        return value

    def _find(self, code: u64, units: vec[i32], start: i64, end: i64) -> i64:
        mask = len(self.slots) - 1
        index = i64(code) & mask
        while True:
            slot = self.slots[index]
            if slot == 0:
                return index
            if slot >> 32 == code and self._holds(i64(slot & LOW_HALF) - 1, units, start, end):
                return index
            index = (index + 1) & mask

    def _holds(self, record: i64, units: vec[i32], start: i64, end: i64) -> bool:
        pool = self.pool.items
        if i64(pool[record + 1]) != end - start:
            return False
        difference: i32 = 0
        for index in range(end - start):
            difference |= pool[record + HEADER + index] ^ units[start + index]
        return difference == 0

    def _grow(self) -> None:
        slots = vec[u64]([0] * (2 * len(self.slots)))
        mask = len(slots) - 1
        for slot in self.slots:
            if slot != 0:
                index = i64(slot >> 32) & mask
                while slots[index] != 0:
                    index = (index + 1) & mask
                slots[index] = slot
        self.slots = slots


def empty_word_map(capacity: i64) -> WordMap:
    return WordMap(vec[u64]([0] * (1 << bits_for(2 * capacity + 2))), Ints())


def build_word_map(units_: Boxed, bounds_: Boxed, values_: Boxed) -> WordMapTable:
    """The table of a map of distinct words that lie end to end."""
    units: vec[i32] = units_
    bounds: vec[i32] = bounds_
    values: vec[i32] = values_
    words = empty_word_map(len(values))
    words.pool.reserve(len(units) + HEADER * len(values))
    for word in range(len(values)):
        words.setdefault(units, i64(bounds[word]), i64(bounds[word + 1]), i64(values[word]))
    return WordMapTable(words.slots, words.pool.to_vec())


def load_word_map(table: WordMapTable) -> WordMap:
    pool = Ints()
    pool.items = table.pool
    return WordMap(table.slots, pool)
