"""What does not fit in a slot of the cache: the text of a long chunk, and then the chunk's ids."""

from typing import Final, final

from librt.strings import read_i32_le
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Ints

# More than any record, so that the size only ever doubles, and ends at the capacity.
FIRST_SIZE: Final = 1 << 13


@final
class Arena:
    """A record is known by the start of its ids. Its text lies before them, four bytes a number."""

    def __init__(self, capacity: i64) -> None:
        self.numbers = Ints()
        self.numbers.reserve(FIRST_SIZE)
        self.capacity = capacity

    def has_room(self, text_size: i64, count: i64) -> bool:
        return self.numbers.size + _width(text_size) + count <= self.capacity

    def add(self, text: bytes, start: i64, end: i64, ids: vec[i32], first: i64, last: i64) -> i64:
        numbers = self.numbers
        for at in range(start, end, 4):
            numbers.push(i64(read_i32_le(text, min(at, end - 4))))
        record = numbers.size
        numbers.extend(ids, first, last)
        return record

    def holds(self, record: i64, text: bytes, start: i64, end: i64) -> bool:
        """Whether a record with a text of this size has this text."""
        numbers = self.numbers.items
        place = record - _width(end - start)
        difference: i32 = 0
        for at in range(start, end, 4):
            difference |= numbers[place] ^ read_i32_le(text, min(at, end - 4))
            place += 1
        return difference == 0


def _width(text_size: i64) -> i64:
    return (text_size + 3) >> 2
