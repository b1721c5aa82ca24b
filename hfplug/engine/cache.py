"""A bounded cache from chunks of text, between two safe cuts, to their ids.

A slot is four words: two of key and two of value. A chunk of up to 15 bytes is its own key, padded
with 0xFF, which UTF-8 never holds. The key's top byte is then free to say what the value is: up to
four ids, or SPILLED for the place of a record in the arena. The key of a LONG chunk is its hash,
and its record starts with its text.

A key's hash names its home slot, the only one that the hot loop probes. If that is taken, the key
goes elsewhere in the same bucket of four slots, and moves home when it is used. A full bucket
evicts.
"""

from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import vec
from mypy_extensions import i32, i64, u32, u64

from hfplug.engine.arena import Arena, pack, padding_from, unpack
from hfplug.engine.ints import ALL_BITS, GOLDEN, LOW_HALF, Boxed, Ints, scramble, zeros
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.output import KNOWN_CAPACITY, KNOWN_MASK

SLOT: Final = 4
BUCKET: Final = 4 * SLOT
BUCKETS: Final = 1 << 17  # 16 MB
WORDS: Final = BUCKET * (BUCKETS + 1)  # one bucket to spare
WORD_MASK: Final = BUCKET * BUCKETS - 1
EMPTY: Final[u64] = 0xFFFF_FFFF_FFFF_FFFF  # both words of the key of no text
SHORT: Final = 15
LONGEST_CHUNK: Final = 512
MOST_IDS: Final = 2048
INLINE: Final = 4
CLAIM: Final = 3  # words
CLAIMS: Final = 1 << 11  # the most misses that can wait to be stored
CHUNKS: Final = 1 << 12  # more than one span of cuts has

# Tags are XORed into the key's top byte. Below them lies the count of inline ids.
TAG_SHIFT: Final = 56
SPILLED: Final[u64] = 8 << TAG_SHIFT
LONG: Final[u64] = 16 << TAG_SHIFT
OPENING: Final[u64] = 32 << TAG_SHIFT  # at the start of a document, where ids may differ
ALL_BUT_COUNT: Final[u64] = 0xF8FF_FFFF_FFFF_FFFF
IDENTITY: Final[u64] = 0xF0FF_FFFF_FFFF_FFFF  # all but the count and SPILLED
SILVER: Final[u64] = 0xC2B2_AE3D_27D4_EB4F  # a second odd multiplier


def _paddings() -> vec[u64]:
    """Both key words' padding for each size. Past SHORT there is none."""
    paddings = vec[u64]([0] * (2 * (SHORT + 2)))
    for size in range(i64(SHORT + 1)):
        paddings[2 * size] = padding_from(size)
        paddings[2 * size + 1] = padding_from(size - 8)
    return paddings


def _unkeyed(start: i64, end: i64) -> i64:
    """Where the text starts that a record must hold, since the key does not."""
    return start if end - start > SHORT else end


def _hash(low: u64, high: u64, size: i64) -> i64:
    """A long chunk is placed by its first and last word, so it is as cheap to prefetch."""
    return i64((low * GOLDEN ^ (high + u64(size)) * SILVER) >> 37 & 0x7FF_FFFF)


@final
class Cache:
    def __init__(self, slots_: Boxed, address: i64, arena_: Boxed, buckets: i64) -> None:
        """`slots` is WORDS times EMPTY, at `address`. A power of two of its buckets is used.

        The arena grows to the same size as those.
        """
        slots: vec[u64] = slots_
        arena: vec[u64] = arena_
        self.slots = slots
        self.base = (-address & 127) >> 3  # so that a bucket is a pair of cache lines
        self.mask: i64 = BUCKET * buckets - SLOT
        self.paddings = _paddings()
        self.arena = Arena(arena, BUCKET * buckets)
        # The keys and slots of the chunks that `prepare` was given.
        self.lows = vec[u64]([0] * CHUNKS)
        self.highs = vec[u64]([0] * CHUNKS)
        self.places = zeros(CHUNKS)
        self.touched: u64 = 0
        # The key of the last chunk that `fetch` missed, and the slot that it may have.
        self.low: u64 = 0
        self.high: u64 = 0
        self.vacancy: i64 = 0
        self.key_hash: i64 = 0
        self.claims = vec[u64]([0] * (CLAIM * CLAIMS))  # `low`, `high` and `vacancy` of each

    def prepare(self, text: bytes, cuts: vec[u32], count: i64) -> None:
        """Work out the key and slot of each chunk, the one before `cuts[i]` being number i.

        A long chunk's words match no slot: its last byte is below 0xC0, and no key's top byte is.
        """
        lows = self.lows
        highs = self.highs
        places = self.places
        paddings = self.paddings
        base = self.base
        mask = self.mask
        # Known lengths and bounded indices let the C compiler drop the bounds checks.
        assert len(lows) == len(highs) == len(places) == CHUNKS and count <= CHUNKS
        assert len(paddings) == 2 * (SHORT + 2) and len(cuts) >= CHUNKS
        start = i64(cuts[0])
        for index in range(1, count):
            end = i64(cuts[index])
            size = end - start
            padding = 2 * i64(min(u64(size), SHORT + 1))
            low = read_u64_le(text, start) | paddings[padding]
            high = read_u64_le(text, max(start + 8, end - 8)) | paddings[padding + 1]
            places[index] = i32((base + (_hash(low, high, size) & mask)) & WORD_MASK)
            lows[index] = low
            highs[index] = high
            start = end
        self._touch(count)

    def _touch(self, count: i64) -> None:
        """Python has no prefetch. In a loop this short, dozens of loads wait for memory at once."""
        slots = self.slots
        places = self.places
        assert len(slots) == WORDS and len(places) == CHUNKS
        touched: u64 = 0
        for index in range(0, min(count, CHUNKS - 4), 4):
            touched ^= slots[i64(places[index]) & WORD_MASK]
            touched ^= slots[i64(places[index + 1]) & WORD_MASK]
            touched ^= slots[i64(places[index + 2]) & WORD_MASK]
            touched ^= slots[i64(places[index + 3]) & WORD_MASK]
        self.touched = touched

    def replay(self, index: i64, count: i64, out: Ints, with_ids: bool) -> i64:
        """Append the ids of the prepared chunks from `index` on. Stop at the first hard one.

        Unless it is `with_ids`, they are only counted.
        """
        slots = self.slots
        lows = self.lows
        highs = self.highs
        places = self.places
        ids = out.items
        size = out.size
        assert len(lows) == len(highs) == len(places) == CHUNKS and len(ids) == KNOWN_CAPACITY
        assert len(slots) == WORDS
        while index < count:
            index &= CHUNKS - 1
            slot = i64(places[index]) & WORD_MASK
            second = slots[slot + 3]
            first = slots[slot + 2]
            tag = slots[slot + 1] ^ highs[index]
            if (slots[slot] ^ lows[index]) | (tag & ALL_BUT_COUNT):
                break
            if with_ids:
                size &= KNOWN_MASK
                ids[size] = i32(first & LOW_HALF)
                ids[size + 1] = i32(first >> 32)
                ids[size + 2] = i32(second & LOW_HALF)
                ids[size + 3] = i32(second >> 32)
            size += i64(tag >> TAG_SHIFT)
            index += 1
        out.size = size
        return index

    def fetch(self, text: bytes, start: i64, end: i64, opening: bool, out: Ints) -> bool:
        """Append the ids of any one chunk, if they are here."""
        if end - start > LONGEST_CHUNK:
            self.low = self.high = EMPTY  # so that its claim matches no other chunk
            return False
        place = self._make_key(text, start, end, opening)
        slots = self.slots
        slot = self._search(place)
        if slot == ABSENT:
            return False
        tag = slots[slot + 1] ^ self.high
        if tag & SPILLED == 0:
            unpack(slots, slot + 2, i64(tag >> TAG_SHIFT), out)
            return True
        record, count = i64(slots[slot + 2]), i64(slots[slot + 3])
        return self.arena.read(record, text, _unkeyed(start, end), end, count, out)

    def claim(self, number: i64) -> None:
        """Note the key and the slot of the chunk that `fetch` just missed."""
        self.claims[CLAIM * number] = self.low
        self.claims[CLAIM * number + 1] = self.high
        self.claims[CLAIM * number + 2] = u64(self.vacancy)

    def has_claimed(self, number: i64) -> bool:
        """Whether that claim has the key that `fetch` just missed."""
        return (
            self.claims[CLAIM * number] == self.low and self.claims[CLAIM * number + 1] == self.high
        )

    def touch_claims(self, count: i64) -> None:
        """Load the claimed slots together, so that `store` need not wait for each."""
        touched: u64 = 0
        for claim in range(count):
            touched ^= self.slots[i64(self.claims[CLAIM * claim + 2] & WORD_MASK)]
        self.touched = touched

    def store(
        self, claim: i64, text: bytes, start: i64, end: i64, ids: vec[i32], first: i64, last: i64
    ) -> None:
        """Keep the ids of a claimed chunk. Of two that claimed one slot, the later stays."""
        count = last - first
        if end - start > LONGEST_CHUNK or count > MOST_IDS:
            return
        slots = self.slots
        high = self.claims[CLAIM * claim + 1]
        slot = i64(self.claims[CLAIM * claim + 2])
        slots[slot] = self.claims[CLAIM * claim]
        if end - start <= SHORT and count <= INLINE:
            slots[slot + 1] = high ^ u64(count) << TAG_SHIFT
            slots[slot + 2] = slots[slot + 3] = 0
            pack(ids, first, last, slots, slot + 2)
        else:
            slots[slot + 1] = high ^ SPILLED
            slots[slot + 2] = u64(self.arena.add(text, _unkeyed(start, end), end, ids, first, last))
            slots[slot + 3] = u64(count)

    def _make_key(self, text: bytes, start: i64, end: i64, opening: bool) -> i64:
        """Set `low` and `high`, and return the chunk's home among the slots."""
        size = end - start
        padding = 2 * min(size, SHORT + 1)
        self.low = read_u64_le(text, start) | self.paddings[padding]
        self.high = read_u64_le(text, max(start + 8, end - 8)) | self.paddings[padding + 1]
        place = _hash(self.low, self.high, size)
        self.key_hash = place >> 2
        place &= self.mask
        if size > SHORT:
            state: u64 = 0
            for at in range(start, end - 8, 8):
                state = scramble(state ^ read_u64_le(text, at))
                state ^= state >> 32
            self.low = state ^ read_u64_le(text, end - 8)
            self.high = ALL_BITS ^ LONG ^ u64(size)
        if opening:
            self.high ^= OPENING
            place ^= BUCKET & self.mask
        return place

    def _search(self, place: i64) -> i64:
        """Bring the key to its home slot and return that, or ABSENT. Either way, set `vacancy`."""
        slots = self.slots
        home = self.base + place
        step: i64 = 0
        while step < BUCKET:
            slot = self.base + (place ^ step)
            low = slots[slot]
            if (low ^ self.low) | ((slots[slot + 1] ^ self.high) & IDENTITY) == 0:
                for word in range(SLOT * i64(step > 0)):
                    kept = slots[home + word]
                    slots[home + word] = slots[slot + word]
                    slots[slot + word] = kept
                self.vacancy = home
                return home
            if low == EMPTY:
                self.vacancy = slot
                return ABSENT
            step += SLOT
        self.vacancy = self.base + (place ^ (BUCKET - SLOT))
        return ABSENT
