"""A cache from chunks of text to their values. It grows with the text's variety, up to a bound.

A slot is four words: two of key, the value, and the key's hash with its size. A chunk of up to 15
bytes is its own key. A longer one's key is its first and last word, and the arena has the rest.

A hash names a bucket of four slots, and a pair among them that shares a line of the processor's
cache. `look_up` tries that pair alone. `fetch` tries all four, and moves its find into the pair.
"""

from collections.abc import Callable
from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import vec
from mypy_extensions import i32, i64, u64

from hfplug.engine.arena import Arena
from hfplug.engine.chunks import (
    CHUNK_MASK,
    CHUNKS,
    CUTS,
    GROUP_MASK,
    GROUP_SIZE,
    MISSED,
    SPILLED,
    Chunks,
    inline,
    padding_from,
)
from hfplug.engine.hot_cache import HOT_WORDS, NO_KEY, HotCache, keep
from hfplug.engine.ints import GOLDEN, LOW_HALF, Boxed
from hfplug.engine.lookup.pair_map import ABSENT

# Gives at least so many words, and the first of them that starts a line. They may be the words that
# it gave last time, and more after them.
Allocate = Callable[[int], tuple[Boxed, int]]

SLOT: Final = 4  # words
HIGH: Final = 1
VALUE: Final = 2
HASH: Final = 3
BUCKET: Final = 4 * SLOT
FIRST_BUCKETS: Final = 1 << 11  # 256 KB
MOST_BUCKETS: Final = 1 << 20  # 128 MB
EMPTY: Final[u64] = 0xFFFF_FFFF_FFFF_FFFF
SHORT: Final = 15
LONGEST_CHUNK: Final = 512
MOST_IDS: Final = 2048
HASH_MASK: Final = 0x7FF_FFF8  # the first word of a pair
PLACE_MASK: Final = (1 << 31) - 1  # shows the C compiler that an index is not negative
SILVER: Final[u64] = 0xC2B2_AE3D_27D4_EB4F  # a second odd multiplier
# Marks a document's first chunk, whose ids may differ. It turns a short key's last byte from 0xFF
# into 0xDF, which no other key has there.
OPENING: Final[u64] = 0x20 << 56


def _hash(low: u64, high: u64, size: i64) -> i64:
    return i64((low * GOLDEN ^ (high + u64(size)) * SILVER) >> 37 & HASH_MASK)


@final
class Cache:
    def __init__(self, allocate: Allocate, most_buckets: i64, arena_size: i64) -> None:
        """`most_buckets` is a power of two."""
        self.allocate = allocate
        self.most_buckets = most_buckets
        self.slots = vec[u64]()
        self.base: i64 = 0
        self.buckets: i64 = 0
        self.used: i64 = 0  # slots
        self.hot = HotCache()
        self.arena = Arena(arena_size)
        self.paddings = vec[u64]([0] * (2 * (SHORT + 2)))  # of both words, by size
        for size in range(i64(SHORT + 1)):
            self.paddings[2 * size] = padding_from(size)
            self.paddings[2 * size + 1] = padding_from(size - 8)
        # The keys and pairs of the chunks that `look_up` is working on.
        self.lows = vec[u64]([0] * GROUP_SIZE)
        self.highs = vec[u64]([0] * GROUP_SIZE)
        self.places = vec[i32]([0] * GROUP_SIZE)
        self.touched: u64 = 0
        self.moving = vec[u64]([0] * BUCKET)  # the bucket that is being split
        # The words of the chunk that `fetch` or `store` was last given.
        self.low: u64 = 0
        self.high: u64 = 0
        self.hash: u64 = 0
        self._allocate(min(FIRST_BUCKETS, most_buckets))
        for word in range(BUCKET * self.buckets):
            self.slots[self.base + word] = EMPTY

    def reserve(self, buckets: i64) -> None:
        while self.buckets < min(buckets, self.most_buckets):
            self._double()

    def look_up(self, text: bytes, chunks: Chunks, first: i64) -> None:
        """Find the values of most chunks from `first` on, and list the others as absent."""
        self.hot.look_up(text, chunks, first)
        self._find_pairs(text, chunks)
        self._touch_pairs(chunks.absent_count)
        self._read_pairs(chunks)
        self.touch_buckets(self.places, chunks.absent_count)

    def _find_pairs(self, text: bytes, chunks: Chunks) -> None:
        lows = self.lows
        highs = self.highs
        places = self.places
        paddings = self.paddings
        cuts = chunks.cuts
        absent = chunks.absent
        assert len(lows) == len(highs) == len(places) == len(absent) == GROUP_SIZE
        assert len(paddings) == 2 * (SHORT + 2) and len(cuts) == CUTS
        base = self.base
        mask = BUCKET * self.buckets - 1
        for index in range(chunks.absent_count & GROUP_MASK):
            chunk = i64(absent[index]) & CHUNK_MASK
            start = i64(cuts[chunk])
            end = i64(cuts[chunk + 1])
            padding = 2 * i64(min(u64(end - start), SHORT + 1))
            low = read_u64_le(text, start) | paddings[padding]
            high = read_u64_le(text, max(start + 8, end - 8)) | paddings[padding + 1]
            places[index] = i32(base + (_hash(low, high, end - start) & mask))
            lows[index] = low
            # A long chunk's words do not tell it from others, so it must match no slot here.
            highs[index] = high if end - start <= SHORT else NO_KEY

    def _touch_pairs(self, count: i64) -> None:
        """Python has no prefetch. In a loop this short, dozens of loads wait for memory at once."""
        slots = self.slots
        places = self.places
        assert len(places) == GROUP_SIZE
        touched: u64 = 0
        for index in range(count & GROUP_MASK):
            touched ^= slots[i64(places[index]) & PLACE_MASK]
        self.touched = touched

    def touch_buckets(self, hashes: vec[i32], count: i64) -> None:
        """The same for both pairs of each bucket, before `fetch` or `store`."""
        slots = self.slots
        mask = BUCKET * (self.buckets - 1)
        touched: u64 = 0
        for index in range(count):
            bucket = self.base + (i64(hashes[index]) & mask)
            touched ^= slots[bucket] ^ slots[bucket + 2 * SLOT]
        self.touched = touched

    def _read_pairs(self, chunks: Chunks) -> None:
        slots = self.slots
        hot = self.hot.slots
        lows = self.lows
        highs = self.highs
        places = self.places
        values = chunks.values
        absent = chunks.absent
        assert len(lows) == len(highs) == len(places) == len(absent) == GROUP_SIZE
        assert len(values) == CHUNKS and len(hot) == HOT_WORDS
        base = self.base
        count: i64 = 0
        for index in range(chunks.absent_count & GROUP_MASK):
            low = lows[index]
            high = highs[index]
            slot = i64(places[index]) & PLACE_MASK
            slot += SLOT * i64((slots[slot + HIGH] ^ high) | (slots[slot] ^ low) != 0)
            value = slots[slot + VALUE]
            difference = (slots[slot + HIGH] ^ high) | (slots[slot] ^ low)
            keep(hot, low, value, difference | (high ^ EMPTY) == 0)
            chunk = absent[index]
            values[i64(chunk) & CHUNK_MASK] = value
            absent[count & GROUP_MASK] = chunk
            places[count & GROUP_MASK] = i32(slot - base)
            count += i64(difference != 0)
        chunks.absent_count = count

    def fetch(self, text: bytes, start: i64, end: i64, opening: bool) -> u64:
        """The value of any one chunk, or MISSED."""
        pair = self._make_key(text, start, end, opening)
        if end - start > LONGEST_CHUNK:
            return MISSED
        slots = self.slots
        for step in range(i64(0), i64(BUCKET), SLOT):
            slot = self.base + (pair ^ step)
            if slots[slot + HASH] == EMPTY:
                break
            if slots[slot + HASH] == self.hash and self._holds(slot, text, start, end):
                value = slots[slot + VALUE]
                if step > SLOT:
                    self._swap(slot, self.base + pair + SLOT)
                return value
        return MISSED

    def store(
        self, text: bytes, start: i64, end: i64, opening: bool, ids: vec[i32], first: i64, last: i64
    ) -> None:
        """Keep a chunk's ids. This may empty the arena, so no SPILLED value may be in use."""
        if end - start > LONGEST_CHUNK or last - first > MOST_IDS:
            return
        value = inline(ids, first, last)
        if value == SPILLED or end - start > SHORT:
            unkeyed = start if end - start > SHORT else end
            if not self.arena.has_room(end - unkeyed, last - first):
                self._empty_arena()
            record = self.arena.add(text, unkeyed, end, ids, first, last)
            value = SPILLED | u64((last - first) << 32 | record)
        if self.used > 2 * self.buckets and self.buckets < self.most_buckets:
            self._double()
        slot = self._vacancy(self._make_key(text, start, end, opening))
        slots = self.slots
        slots[slot] = self.low
        slots[slot + HIGH] = self.high
        slots[slot + VALUE] = value
        slots[slot + HASH] = self.hash
        keep(self.hot.slots, self.low, value, self.high == EMPTY and not opening)

    def _make_key(self, text: bytes, start: i64, end: i64, opening: bool) -> i64:
        """Set `low`, `high` and `hash`, and return the place of their pair."""
        size = end - start
        padding = 2 * min(size, SHORT + 1)
        mark = OPENING * u64(opening)
        self.low = read_u64_le(text, start) | self.paddings[padding]
        high = read_u64_le(text, max(start + 8, end - 8)) | self.paddings[padding + 1]
        self.high = high ^ mark
        place = _hash(self.low, self.high, size)
        self.hash = u64(size << 28 | place) | mark
        return place & (BUCKET * self.buckets - 1)

    def _holds(self, slot: i64, text: bytes, start: i64, end: i64) -> bool:
        if self.slots[slot] != self.low or self.slots[slot + HIGH] != self.high:
            return False
        record = i64(self.slots[slot + VALUE] & LOW_HALF)
        return end - start <= SHORT or self.arena.holds(record, text, start, end)

    def _swap(self, slot: i64, other: i64) -> None:
        slots = self.slots
        for word in range(i64(SLOT)):
            kept = slots[other + word]
            slots[other + word] = slots[slot + word]
            slots[slot + word] = kept

    def _vacancy(self, pair: i64) -> i64:
        """A bucket's first empty slot, or else its last one, whose chunk is evicted."""
        slot: i64 = ABSENT
        for step in range(i64(0), i64(BUCKET), SLOT):
            slot = self.base + (pair ^ step)
            if self.slots[slot + HASH] == EMPTY:
                self.used += 1
                break
        return slot

    def _allocate(self, buckets: i64) -> None:
        slots_, base = self.allocate(BUCKET * buckets)
        slots: vec[u64] = slots_
        self.slots = slots
        self.base = base
        self.buckets = buckets
        self.used = 0

    def _double(self) -> None:
        """Split each bucket in two. That works in place, and new memory is what growing costs."""
        old = self.slots
        old_base = self.base
        half = BUCKET * self.buckets
        self._allocate(2 * self.buckets)
        slots = self.slots
        moving = self.moving
        assert len(moving) == BUCKET
        for bucket in range(0, half, BUCKET):
            for word in range(i64(BUCKET)):
                moving[word] = old[old_base + bucket + word]
                slots[self.base + bucket + word] = slots[self.base + half + bucket + word] = EMPTY
            for source in range(i64(0), i64(BUCKET), SLOT):
                if moving[source + HASH] != EMPTY:
                    slot = self._vacancy(i64(moving[source + HASH]) & (2 * half - 1))
                    for word in range(i64(SLOT)):
                        slots[slot + word] = moving[source + word]

    def _empty_arena(self) -> None:
        """Forget each chunk that has a record. A search ends at a hole, which costs only a miss."""
        slots = self.slots
        for slot in range(self.base, self.base + BUCKET * self.buckets, SLOT):
            if slots[slot + HASH] != EMPTY and slots[slot + VALUE] >= SPILLED:
                self.used -= 1
                for word in range(i64(SLOT)):
                    slots[slot + word] = EMPTY
        self.hot = HotCache()
        self.arena.numbers.size = 0
