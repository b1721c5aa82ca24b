"""A cache from chunks of text to their values. It grows with the text's variety, up to a bound.

`entries` holds one entry after another, in the order in which their chunks were first seen. So the
common ones lie close together, and new memory is touched only as it is needed. An entry is two
words of key and the value:

    up to 15 bytes:  | bytes 8 to 14, padded | bytes 0 to 7, padded | value |
    longer:          | LONG, size and a hash | bytes 0 to 7         | value | the other bytes

`index` is a hash table with linear probing. A slot has an entry's place and eight bits of its hash,
or is 0. A search starts at a bucket of two slots. `look_up` tries that bucket alone, and `fetch`
goes on, and moves what it finds into the bucket.
"""

from collections.abc import Callable
from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import append, extend, vec
from mypy_extensions import i32, i64, u32, u64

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
from hfplug.engine.hot_cache import HOT_WORDS, HotCache, keep
from hfplug.engine.ints import ALL_BITS, GOLDEN, LOW_HALF, SILVER, Boxed, Ints, scramble, zeros

# Gives a vec of one zero, of the type with this name, that grows in place to so many items.
Reserve = Callable[[str, int], Boxed]

# The words of an entry. The first is the key's `high` word.
LOW: Final = 1
VALUE: Final = 2
ENTRY: Final = 3  # words
NO_ENTRY: Final = 0  # it matches no key
ENTRY_MASK: Final = (1 << 24) - 1
TAG_BITS: Final = 8
TAG_MASK: Final = (1 << TAG_BITS) - 1
SLOT_MASK: Final = (1 << 24) - 1  # shows the C compiler that an index is not negative
PROBES: Final = 16

FIRST_BUCKETS: Final = 1 << 12
MOST_BUCKETS: Final = 1 << 22
BUCKET_BYTES: Final = 32  # two slots, and one entry
STEP: Final = 1 << 12  # items by which the vecs grow

SHORT: Final = 15
LONGEST_CHUNK: Final = 512
# The top byte of a key's `high` word is 0xFF, or 0xFE if the chunk is long.
LONG: Final[u64] = 0xFE << 56
IS_SHORT: Final[u64] = 1 << 56
OPENING: Final[u64] = 0x20 << 56  # flipped for a document's first chunk, whose ids may differ
SIZE_SHIFT: Final = 40
SIZE_MASK: Final = 0xFFFF
MISSED_BIT: Final[u64] = 4 << 60  # no other value has it


def _hash(low: u64, high: u64) -> i64:
    return i64((low * GOLDEN ^ high * SILVER) >> 32 & LOW_HALF)


def _long_key(text: bytes, start: i64, end: i64) -> u64:
    state: u64 = 0
    for at in range(start + 8, end, 8):
        state = scramble((state ^ state >> 32) ^ read_u64_le(text, min(at, end - 8)))
    return LONG | u64(end - start) << SIZE_SHIFT | state >> 64 - SIZE_SHIFT


def _entry_size(high: u64) -> i64:
    if high & IS_SHORT:
        return ENTRY
    return ENTRY + ((i64(high >> SIZE_SHIFT & SIZE_MASK) - 1) >> 3)


def _has_text(entries: vec[u64], entry: i64, text: bytes, start: i64, end: i64) -> bool:
    """Whether an entry that has a long chunk's key also has its other bytes."""
    difference: u64 = 0
    place = entry + ENTRY
    for at in range(start + 8, end, 8):
        difference |= entries[place] ^ read_u64_le(text, min(at, end - 8))
        place += 1
    return difference == 0


@final
class Cache:
    def __init__(self, reserve: Reserve, most_buckets: i64, most_spilled: i64) -> None:
        self.most_buckets = most_buckets
        self.most_words = ENTRY * (most_buckets + 1)
        self.most_spilled = most_spilled
        self.entries: vec[u64] = reserve("uint64", self.most_words + STEP)
        self.index: vec[u32] = reserve("uint32", 2 * most_buckets + PROBES + STEP)
        self.spilled = Ints()  # the ids of the chunks whose value cannot hold them
        self.spilled.items = reserve("int32", most_spilled + STEP)
        self.hot = HotCache()
        self.buckets: i64 = 0
        self.count: i64 = 0  # of entries
        self.end: i64 = ENTRY  # of the last one
        self.settled: i64 = ENTRY  # from here on, their values are MISSED
        self.is_full = False
        # What an eviction keeps: the oldest entries and their ids, up to half the room for either.
        self.kept_end: i64 = ENTRY
        self.kept_spilled: i64 = 0
        self.paddings = vec[u64]([0] * (2 * (SHORT + 2)))  # of both words, by size
        for size in range(i64(SHORT + 1)):
            self.paddings[2 * size] = padding_from(size)
            self.paddings[2 * size + 1] = padding_from(size - 8)
        # Of each chunk that is being worked on: its key, its hash, and its bucket or entry.
        self.lows = vec[u64]([0] * GROUP_SIZE)
        self.highs = vec[u64]([0] * GROUP_SIZE)
        self.hashes = vec[u32]([0] * GROUP_SIZE)
        self.places = zeros(GROUP_SIZE)
        self.touched: u64 = 0
        self.entries = extend(self.entries, vec[u64]([0] * (ENTRY - 1)))
        self._build_index(FIRST_BUCKETS)

    def seeds(self) -> vec[u64]:
        """The entries that hold their ids themselves."""
        entries = self.entries
        seeds = vec[u64]()
        entry: i64 = ENTRY
        while entry < self.end:
            stop = entry + _entry_size(entries[entry])
            if entries[entry + VALUE] < SPILLED:
                for word in range(entry, stop):
                    seeds = append(seeds, entries[word])
            entry = stop
        return seeds

    def seed(self, seeds_: Boxed) -> None:
        """Start a new cache with the `seeds` of another, unless they would take half its room."""
        seeds: vec[u64] = seeds_
        if 2 * (ENTRY + len(seeds)) <= self.most_words:
            self.entries = extend(self.entries, seeds)
            self.end = self.settled = self.kept_end = ENTRY + len(seeds)
            self._build_index(max(2 * len(seeds) // ENTRY, FIRST_BUCKETS))

    def reserve(self, buckets: i64) -> None:
        """Touch the memory for so many chunks now."""
        self._make_room(min(ENTRY * buckets, self.most_words))
        if buckets > self.buckets:
            self._build_index(buckets)

    def look_up(self, text: bytes, chunks: Chunks, first: i64) -> None:
        """Find the values of most chunks from `first` on, and list the others as absent."""
        self.hot.look_up(text, chunks, first)
        count = chunks.absent_count
        self._make_keys(text, chunks)
        self._touch_buckets(count)
        self._choose_entries(count)
        self._touch_entries(count)
        self._touch_spilled(self._read_entries(text, chunks))

    def fetch(self, text: bytes, start: i64, end: i64, opening: bool, missed: u64) -> u64:
        """The value of any one chunk. A new one gets the value `missed`, until `settle`."""
        size = end - start
        self._grow_index()
        if size > LONGEST_CHUNK:
            return missed
        low = read_u64_le(text, start) | self.paddings[2 * min(size, SHORT + 1)]
        if size > SHORT:
            high = _long_key(text, start, end)
        else:
            high = read_u64_le(text, start + 8) | self.paddings[2 * size + 1]
        high ^= OPENING * u64(opening)
        code = _hash(low, high)
        index = self.index
        entries = self.entries
        slot = bucket = self._bucket(code)
        while index[slot] != 0:
            found = i64(index[slot])
            entry = found >> TAG_BITS
            is_alike = (found ^ code) & TAG_MASK == 0 and entries[entry] == high
            is_alike = is_alike and entries[entry + LOW] == low
            if is_alike and (size <= SHORT or _has_text(entries, entry, text, start, end)):
                if slot > bucket + 1:
                    index[slot] = index[bucket + 1]
                    index[bucket + 1] = u32(found)
                return entries[entry + VALUE]
            if slot == bucket + PROBES - 1:  # the new entry takes this slot from an old one
                break
            slot += 1
        entry = self._add_entry(low, high, text, start, end)
        if entry != NO_ENTRY:
            entries = self.entries
            entries[entry + VALUE] = missed
            index[slot] = u32(entry << TAG_BITS | code & TAG_MASK)
        return missed

    def settle(self, ids: vec[i32], bounds: vec[i32]) -> None:
        """Give the new entries the ids of their misses. It may evict: no value may be in use."""
        entries = self.entries
        entry = self.settled
        while entry < self.end and not self.is_full:
            miss = i64(entries[entry + VALUE] ^ MISSED)
            entries[entry + VALUE] = self._value_of(ids, i64(bounds[miss]), i64(bounds[miss + 1]))
            entry += _entry_size(entries[entry])
        if self.is_full:
            self._evict()
        elif 2 * self.end <= self.most_words and 2 * self.spilled.size <= self.most_spilled:
            self.kept_end, self.kept_spilled = self.end, self.spilled.size
        self.settled = self.end

    def _bucket(self, code: i64) -> i64:
        return 2 * (code * self.buckets >> 32)

    def _make_keys(self, text: bytes, chunks: Chunks) -> None:
        lows = self.lows
        highs = self.highs
        hashes = self.hashes
        places = self.places
        paddings = self.paddings
        cuts = chunks.cuts
        absent = chunks.absent
        assert len(lows) == GROUP_SIZE and len(highs) == GROUP_SIZE and len(hashes) == GROUP_SIZE
        assert len(places) == GROUP_SIZE and len(absent) == GROUP_SIZE
        assert len(paddings) == 2 * (SHORT + 2) and len(cuts) == CUTS
        for number in range(chunks.absent_count & GROUP_MASK):
            chunk = i64(absent[number]) & CHUNK_MASK
            start = i64(cuts[chunk])
            size = i64(cuts[chunk + 1]) - start
            low = read_u64_le(text, start)
            if size > SHORT:
                high = _long_key(text, start, start + size)
            else:
                low |= paddings[2 * (size & SHORT)]
                high = read_u64_le(text, start + 8) | paddings[2 * (size & SHORT) + 1]
            code = _hash(low, high)
            places[number] = i32(self._bucket(code) & SLOT_MASK)
            hashes[number] = u32(code)
            lows[number] = low
            highs[number] = high

    def _touch_buckets(self, count: i64) -> None:
        """Python has no prefetch. In a loop this short, dozens of loads wait for memory at once."""
        index = self.index
        places = self.places
        assert len(places) == GROUP_SIZE
        touched: u32 = 0
        for number in range(count & GROUP_MASK):
            touched ^= index[i64(places[number]) & SLOT_MASK]
        self.touched = u64(touched)

    def _choose_entries(self, count: i64) -> None:
        """Replace each bucket by the entry in it that has the right tag, if any."""
        index = self.index
        hashes = self.hashes
        places = self.places
        assert len(places) == GROUP_SIZE and len(hashes) == GROUP_SIZE
        for number in range(count & GROUP_MASK):
            code = i64(hashes[number])
            slot = i64(places[number]) & SLOT_MASK
            slot += i64((i64(index[slot]) ^ code) & TAG_MASK != 0)
            found = i64(index[slot])
            places[number] = i32(found >> TAG_BITS & -i64((found ^ code) & TAG_MASK == 0))

    def _touch_entries(self, count: i64) -> None:
        entries = self.entries
        places = self.places
        assert len(places) == GROUP_SIZE
        touched: u64 = 0
        for number in range(count & GROUP_MASK):
            entry = i64(places[number]) & ENTRY_MASK
            touched ^= entries[entry + VALUE] ^ entries[entry]  # they may lie in two cache lines
        self.touched = touched

    def _read_entries(self, text: bytes, chunks: Chunks) -> i64:
        """Also list the places of spilled ids in `places`, and return how many there are."""
        entries = self.entries
        hot = self.hot.slots
        lows = self.lows
        highs = self.highs
        places = self.places
        values = chunks.values
        absent = chunks.absent
        assert len(lows) == GROUP_SIZE and len(highs) == GROUP_SIZE and len(places) == GROUP_SIZE
        assert len(absent) == GROUP_SIZE and len(values) == CHUNKS and len(hot) == HOT_WORDS
        still: i64 = 0
        spills: i64 = 0
        for number in range(chunks.absent_count & GROUP_MASK):
            low = lows[number]
            high = highs[number]
            entry = i64(places[number]) & ENTRY_MASK
            chunk = i64(absent[number]) & CHUNK_MASK
            value = entries[entry + VALUE]
            difference = (entries[entry + LOW] ^ low) | (entries[entry] ^ high)
            if difference | high & IS_SHORT == 0:
                start, end = chunks.start(chunk), chunks.end(chunk)
                difference = u64(not _has_text(entries, entry, text, start, end))
            # The hot cache takes a hit of up to eight bytes whose ids are settled.
            keep(hot, low, value, difference | (high ^ ALL_BITS) | value & MISSED_BIT == 0)
            values[chunk] = value
            absent[still & GROUP_MASK] = u32(chunk)
            still += i64(difference != 0)
            places[spills & GROUP_MASK] = i32(value & SLOT_MASK)
            spills += i64(value >> 62 == 2)  # SPILLED, and not MISSED
        chunks.absent_count = still
        return spills

    def _touch_spilled(self, count: i64) -> None:
        spilled = self.spilled.items
        places = self.places
        assert len(places) == GROUP_SIZE
        touched: i32 = 0
        for number in range(count & GROUP_MASK):
            touched ^= spilled[i64(places[number]) & SLOT_MASK]
        self.touched = u64(touched & 1)

    def _add_entry(self, low: u64, high: u64, text: bytes, start: i64, end: i64) -> i64:
        entry = self.end
        stop = entry + _entry_size(high)
        if stop > self.most_words:
            self.is_full = True
            return NO_ENTRY
        self._make_room(stop)
        entries = self.entries
        entries[entry] = high
        entries[entry + LOW] = low
        for place in range(entry + ENTRY, stop):
            start += 8
            entries[place] = read_u64_le(text, min(start, end - 8))
        self.end = stop
        self.count += 1
        return entry

    def _make_room(self, words: i64) -> None:
        while len(self.entries) < words:
            self.entries = extend(self.entries, vec[u64]([0] * STEP))

    def _value_of(self, ids: vec[i32], first: i64, last: i64) -> u64:
        value = inline(ids, first, last)
        if value != SPILLED:
            return value
        spilled = self.spilled
        place = spilled.size
        if place + last - first > self.most_spilled:
            self.is_full = True
            return value
        while len(spilled.items) < place + last - first:
            spilled.items = extend(spilled.items, zeros(STEP))
        spilled.extend(ids, first, last)
        return SPILLED | u64((last - first) << 32 | place)

    def _evict(self) -> None:
        """Forget the newer half. A common chunk is likely to have been seen early."""
        self.end, self.spilled.size = self.kept_end, self.kept_spilled
        self.is_full = False
        self.hot = HotCache()
        self._build_index(self.buckets)

    def _grow_index(self) -> None:
        if self.count > self.buckets:
            self._build_index(2 * self.buckets)

    def _build_index(self, buckets: i64) -> None:
        self.buckets = min(buckets, self.most_buckets)
        while len(self.index) < 2 * self.buckets + PROBES:
            self.index = extend(self.index, vec[u32]([0] * STEP))
        index = self.index
        for slot in range(2 * self.buckets + PROBES):
            index[slot] = 0
        self.count = 0
        entry: i64 = ENTRY
        while entry < self.end:
            entry = self._index_group(entry)

    def _index_group(self, entry: i64) -> i64:
        """Put some entries in the index, and return the next one."""
        entries = self.entries
        index = self.index
        places = self.places
        slots = self.hashes
        count: i64 = 0
        while entry < self.end and count < GROUP_SIZE // 8:
            code = _hash(entries[entry + LOW], entries[entry])
            places[count] = i32(self._bucket(code))
            slots[count] = u32(entry << TAG_BITS | code & TAG_MASK)
            entry += _entry_size(entries[entry])
            count += 1
        self._touch_buckets(count)
        for number in range(count):
            slot = i64(places[number])
            last = slot + PROBES - 1
            slot += i64(index[slot] != 0)
            while index[slot] != 0 and slot < last:
                slot += 1
            index[slot] = slots[number]
        self.count += count
        return entry
