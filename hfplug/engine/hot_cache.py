"""The values of recent short chunks, in a table that fits the processor's own cache.

Nine chunks in ten have at most eight bytes, so that one word is their key. A key has one slot, of
two words, and a newcomer takes it over.
"""

from typing import Final, final

from librt.strings import read_u64_le
from librt.vecs import vec
from mypy_extensions import i64, u32, u64

from hfplug.engine.chunks import (
    CHUNK_MASK,
    CHUNKS,
    CUTS,
    GROUP_MASK,
    GROUP_SIZE,
    Chunks,
    padding_from,
)
from hfplug.engine.ints import ALL_BITS, GOLDEN

LONGEST_HOT: Final = 8
SIZES: Final = 1 << 12  # no chunk that is looked up is so long
HOT_BITS: Final = 15
HOT_MASK: Final = (1 << HOT_BITS) - 1
HOT_WORDS: Final = HOT_MASK + 4
NO_SLOT: Final = HOT_MASK + 2  # it may be written, and is never read
NO_KEY: Final[u64] = 0xFEFE_FEFE_FEFE_FEFE  # no text holds 0xFE either


def _slot_of(key: u64) -> i64:
    """Odd, since a vec's words start in the middle of 16 bytes."""
    return i64(key * GOLDEN >> 64 - HOT_BITS & HOT_MASK) | 1


@final
class HotCache:
    def __init__(self) -> None:
        self.slots = vec[u64]([NO_KEY] * HOT_WORDS)
        # By size. A longer chunk's key is all padding, which matches no slot.
        self.paddings = vec[u64]([ALL_BITS] * SIZES)
        for size in range(i64(LONGEST_HOT + 1)):
            self.paddings[size] = padding_from(size)

    def look_up(self, text: bytes, chunks: Chunks, first: i64) -> None:
        """Give a value to each chunk from `first` on, and list those whose value is not theirs."""
        slots = self.slots
        paddings = self.paddings
        cuts = chunks.cuts
        values = chunks.values
        absent = chunks.absent
        # Known lengths and masked indices let the C compiler drop the bounds checks.
        assert len(slots) == HOT_WORDS and len(paddings) == SIZES
        assert len(cuts) == CUTS and len(values) == CHUNKS and len(absent) == GROUP_SIZE
        count: i64 = 0
        start = i64(cuts[first])
        for chunk in range(first & CHUNK_MASK, chunks.count & CHUNK_MASK):
            end = i64(cuts[chunk + 1])
            key = read_u64_le(text, start) | paddings[(end - start) & (SIZES - 1)]
            slot = _slot_of(key)
            absent[count & GROUP_MASK] = u32(chunk)
            count += i64(slots[slot] != key)
            values[chunk] = slots[slot + 1]
            start = end
        chunks.absent_count = count


def keep(slots: vec[u64], key: u64, value: u64, is_wanted: bool) -> None:
    """Put a key in a hot cache's slots if it is wanted, without a branch."""
    slot = NO_SLOT ^ ((NO_SLOT ^ _slot_of(key)) & -i64(is_wanted))
    slots[slot] = key
    slots[slot + 1] = value
