"""Native integers: a reusable list of them, and the hashing that every table uses."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u64

# A vec that interpreted code passes in. mypyc 2.5 never frees an argument that is annotated as a
# vec, so entry points take it boxed and assign it to a local.
Boxed = Any

ALL_BITS: Final[u64] = 0xFFFF_FFFF_FFFF_FFFF
LOW_HALF: Final[u64] = 0xFFFF_FFFF
GOLDEN: Final[u64] = 0x9E37_79B9_7F4A_7C15
SILVER: Final[u64] = 0xC2B2_AE3D_27D4_EB4F  # a second odd multiplier
SMALL: Final = 64
LARGE: Final = 1 << 18


def scramble(key: u64) -> u64:
    """Mix `key` into the high bits. Only compiled arithmetic wraps by itself, hence the mask."""
    return (key * GOLDEN) & ALL_BITS


def bits_for(count: i64) -> i64:
    """The exponent of the smallest power of two that is at least `count`, and at least 2."""
    bits: i64 = 1
    while (1 << bits) < count:
        bits += 1
    return bits


def zeros(count: i64) -> vec[i32]:
    return vec[i32]([0] * count)


@final
class Ints:
    """A list whose storage is kept when it is emptied. The first `size` items count."""

    def __init__(self) -> None:
        self.items = zeros(SMALL)
        self.size: i64 = 0

    def at(self, index: i64) -> i64:
        return i64(self.items[index])

    def put(self, index: i64, value: i64) -> None:
        self.items[index] = i32(value)

    def push(self, value: i64) -> None:
        size = self.size
        if size == len(self.items):
            self._grow(size + 1)
        self.items[size] = i32(value)
        self.size = size + 1

    def extend(self, values: vec[i32], start: i64, end: i64) -> None:
        size = self.size
        items = self.reserve(size + end - start)
        for index in range(start, end):
            items[size] = values[index]
            size += 1
        self.size = size

    def reserve(self, capacity: i64) -> vec[i32]:
        """The storage, with room for `capacity` items."""
        if capacity > len(self.items):
            self._grow(capacity)
        return self.items

    def _grow(self, capacity: i64) -> None:
        grown = zeros(max(capacity, 2 * len(self.items)))
        for index in range(self.size):
            grown[index] = self.items[index]
        self.items = grown

    def release(self) -> None:
        """Give back what one huge piece of text took."""
        if len(self.items) > LARGE:
            self.items = zeros(SMALL)
            self.size = 0

    def to_vec(self) -> vec[i32]:
        return self.items[: self.size]
