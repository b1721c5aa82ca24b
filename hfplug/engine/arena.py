"""The cache's records that do not fit in a slot: the text of a long chunk, and then the ids.

Records lie end to end, two ids in a word. When the arena is full it starts over. Places count on,
so one from before then is known to be stale, as is 0.
"""

from typing import final

from librt.strings import read_u64_le
from librt.vecs import append, vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.ints import ALL_BITS, LOW_HALF, Ints


def padding_from(size: i64) -> u64:
    """The bytes of a word that lie beyond the first `size`."""
    return (ALL_BITS << u64(8 * max(size, 0))) & ALL_BITS


def _word_at(text: bytes, at: i64, end: i64) -> u64:
    word = read_u64_le(text, at)
    return word if end - at >= 8 else word | padding_from(end - at)


def pack(ids: vec[i32], first: i64, last: i64, words: vec[u64], at: i64) -> None:
    for index in range(first, last, 2):
        words[at] = u64(i64(ids[index]) | i64(ids[min(index + 1, last - 1)]) << 32)
        at += 1


def unpack(words: vec[u64], at: i64, count: i64, out: Ints) -> None:
    """`out` must have room for one more than `count`."""
    ids = out.items
    size = out.size
    for index in range(0, count, 2):
        word = words[at + (index >> 1)]
        ids[size + index] = i32(word & LOW_HALF)
        ids[size + index + 1] = i32(word >> 32)
    out.size = size + count


@final
class Arena:
    def __init__(self, words: vec[u64], capacity: i64) -> None:
        self.words = words
        self.capacity = capacity
        self.start: i64 = 1
        self.end: i64 = 1

    def add(self, text: bytes, start: i64, end: i64, ids: vec[i32], first: i64, last: i64) -> i64:
        """The place of a new record. That of one too large to keep is stale at once."""
        size = ((end - start + 7) >> 3) + ((last - first + 1) >> 1)
        if size > self.capacity:
            return 0
        if self.end - self.start + size > self.capacity:
            self.start = self.end
        while self.end - self.start + size > len(self.words):
            self.words = append(self.words, 0)
        place = self.end
        record = place - self.start
        for at in range(start, end, 8):
            self.words[record] = _word_at(text, at, end)
            record += 1
        pack(ids, first, last, self.words, record)
        self.end += size
        return place

    def read(self, place: i64, text: bytes, start: i64, end: i64, count: i64, out: Ints) -> bool:
        """Append a record's `count` ids, if it is still here and has this text."""
        record = place - self.start
        if record < 0:
            return False
        for at in range(start, end, 8):
            if self.words[record] != _word_at(text, at, end):
                return False
            record += 1
        unpack(self.words, record, count, out)
        return True
