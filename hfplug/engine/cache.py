"""A bounded cache from chunks of text, between two safe cuts, to their ids.

A slot is four words: two of key and two of value. A chunk of up to 15 bytes is its own key, padded
with 0xFF, which UTF-8 never holds. The key's top byte is then free to say what the value is: up to
four ids, or SPILLED for the place of a record in the arena. The key of a LONG chunk is its hash,
and its record starts with its text.

Two slots make a bucket, which is one cache line. Only the first is probed in the hot loop. A
newcomer takes the second, and moves up when it is used again. When the arena is full it starts
over, and records from before then count as absent.
"""

from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.ints import ALL_BITS, Ints, scramble

SLOT: Final = 4
BUCKET: Final = 2 * SLOT
SHORT: Final = 15
LONGEST: Final = 512
INLINE: Final = 4

# Tags are XORed into the key's top byte. Below them lies the count of inline ids.
TAG_SHIFT: Final = 56
COUNT_BITS: Final[u64] = 7 << TAG_SHIFT
SPILLED: Final[u64] = 8 << TAG_SHIFT
LONG: Final[u64] = 16 << TAG_SHIFT
OPENING: Final[u64] = 32 << TAG_SHIFT  # at the start of a document, where ids may differ
ALL_BUT_COUNT: Final[u64] = ALL_BITS ^ COUNT_BITS
IDENTITY: Final[u64] = ALL_BUT_COUNT ^ SPILLED
LOW_HALF: Final[u64] = 0xFFFF_FFFF

# Room for the ids of one span of cuts, on top of those that wait to be passed on.
OUT_MASK: Final = (1 << 15) - 1
OUT_CAPACITY: Final = 2 * (OUT_MASK + 1)


def _padding_from(size: i64) -> u64:
    """The bytes of a word that lie beyond the first `size`."""
    return 0 if size >= 8 else (ALL_BITS << u64(8 * max(size, 0))) & ALL_BITS


def _paddings() -> vec[u64]:
    """Both key words' padding for each size. Past SHORT, it makes a key that is never stored."""
    paddings = vec[u64]([ALL_BITS] * (2 * (SHORT + 2)))
    for size in range(i64(SHORT + 1)):
        paddings[2 * size] = _padding_from(size)
        paddings[2 * size + 1] = _padding_from(size - 8)
    return paddings


def _word_at(text: bytes, at: i64, end: i64) -> u64:
    return read_u64_le(text, at) | _padding_from(end - at)


def _hash(low: u64, high: u64) -> i64:
    return i64(scramble(low ^ (scramble(high) >> 7)) >> 37)


@final
class Cache:
    def __init__(self, buckets: i64) -> None:
        """`buckets` is a power of two. Each takes 64 bytes, and 32 more in the arena."""
        self.slots = vec[u64]([0] * (BUCKET * (buckets + 1)))
        self.base: i64 = 0  # where the first whole cache line starts; see `align`
        self.mask = BUCKET * (buckets - 1)
        self.paddings = _paddings()
        self.arena = vec[u64]([0] * (4 * buckets + 16))
        self.arena_start: i64 = 0  # places count on when the arena starts over
        self.arena_end: i64 = 0
        # The key of the last chunk that `fetch` missed.
        self.low: u64 = 0
        self.high: u64 = 0

    def align(self, address: i64) -> None:
        """Put buckets on cache lines, given the address of `slots`. Call it before any use."""
        self.base = (-address & 63) >> 3

    def clear(self) -> None:
        for index in range(len(self.slots)):
            self.slots[index] = 0

    def replay(self, text: bytes, cuts: vec[i32], index: i64, count: i64, out: Ints) -> i64:
        """Append the ids of the chunks from `cuts[index - 1]` on. Stop at the first hard one."""
        slots = self.slots
        paddings = self.paddings
        base = self.base
        mask = self.mask
        ids = out.items
        size = out.size
        # Known lengths and masked indices let the C compiler drop the bounds checks.
        assert len(paddings) == 2 * (SHORT + 2) and len(ids) == OUT_CAPACITY
        start = i64(cuts[index - 1])
        while index < count:
            end = i64(cuts[index])
            padding = 2 * i64(min(u64(end - start), SHORT + 1))
            low = read_u64_le(text, start) | paddings[padding]
            high = read_u64_le(text, start + 8) | paddings[padding + 1]
            slot = base + (_hash(low, high) & mask)
            tag = slots[slot + 1] ^ high
            if (slots[slot] ^ low) | (tag & ALL_BUT_COUNT):
                break
            size &= OUT_MASK
            first = slots[slot + 2]
            second = slots[slot + 3]
            ids[size] = i32(first & LOW_HALF)
            ids[size + 1] = i32(first >> 32)
            ids[size + 2] = i32(second & LOW_HALF)
            ids[size + 3] = i32(second >> 32)
            size += i64(tag >> TAG_SHIFT)
            start = end
            index += 1
        out.size = size
        return index

    def fetch(self, text: bytes, start: i64, end: i64, opening: bool, out: Ints) -> bool:
        """Append the ids of any one chunk, if they are here."""
        if end - start > LONGEST:
            return False
        self._make_key(text, start, end, opening)
        slots = self.slots
        slot = self._bucket()
        if not self._holds_key(slot):
            if not self._holds_key(slot + SLOT):
                return False
            for at in range(slot, slot + SLOT):
                slots[at], slots[at + SLOT] = slots[at + SLOT], slots[at]
        tag = slots[slot + 1] ^ self.high
        if tag & SPILLED == 0:
            _unpack(slots, slot + 2, i64(tag >> TAG_SHIFT), out)
            return True
        record = i64(slots[slot + 2]) - self.arena_start
        if record < 0:
            return False
        if end - start > SHORT:
            for at in range(start, end, 8):
                if self.arena[record] != _word_at(text, at, end):
                    return False
                record += 1
        _unpack(self.arena, record, i64(slots[slot + 3]), out)
        return True

    def store(self, text: bytes, start: i64, end: i64, ids: Ints) -> None:
        """Keep the ids of the chunk that `fetch` just missed."""
        words = (end - start + 7) >> 3 if end - start > SHORT else 0
        needed = words + (ids.size >> 1) + 2
        if end - start > LONGEST or ids.size > 4 * LONGEST or needed > len(self.arena):
            return
        slots = self.slots
        slot = self._bucket()
        if slots[slot + 1] != 0 and not self._holds_key(slot):
            slot += SLOT
        slots[slot] = self.low
        if words == 0 and ids.size <= INLINE:
            slots[slot + 1] = self.high ^ u64(ids.size) << TAG_SHIFT
            _pack(ids, slots, slot + 2)
            return
        if self.arena_end - self.arena_start + needed > len(self.arena):
            self.arena_start = self.arena_end
        slots[slot + 1] = self.high ^ SPILLED
        slots[slot + 2] = u64(self.arena_end)
        slots[slot + 3] = u64(ids.size)
        record = self.arena_end - self.arena_start
        for word in range(words):
            self.arena[record + word] = _word_at(text, start + 8 * word, end)
        _pack(ids, self.arena, record + words)
        self.arena_end += words + ((ids.size + 1) >> 1)

    def _make_key(self, text: bytes, start: i64, end: i64, opening: bool) -> None:
        size = end - start
        if size <= SHORT:
            self.low = read_u64_le(text, start) | self.paddings[2 * size]
            self.high = read_u64_le(text, start + 8) | self.paddings[2 * size + 1]
        else:
            state: u64 = 0
            for at in range(start, end - 8, 8):
                state = scramble(state ^ read_u64_le(text, at))
                state ^= state >> 32
            self.low = state ^ read_u64_le(text, end - 8)
            self.high = ALL_BITS ^ LONG ^ u64(size)
        if opening:
            self.high ^= OPENING

    def _bucket(self) -> i64:
        return self.base + (_hash(self.low, self.high) & self.mask)

    def _holds_key(self, slot: i64) -> bool:
        return (self.slots[slot] ^ self.low) | ((self.slots[slot + 1] ^ self.high) & IDENTITY) == 0


def _pack(ids: Ints, words: vec[u64], at: i64) -> None:
    for index in range(0, ids.size, 2):
        second = ids.at(index + 1) if index + 1 < ids.size else 0
        words[at + (index >> 1)] = u64(ids.at(index) | second << 32)


def _unpack(words: vec[u64], at: i64, count: i64, out: Ints) -> None:
    ids = out.items
    size = out.size
    for index in range(0, count, 2):
        word = words[at + (index >> 1)]
        ids[size + index] = i32(word & LOW_HALF)
        ids[size + index + 1] = i32(word >> 32)
    out.size = size + count
