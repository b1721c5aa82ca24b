"""The chunks of a block of text, on their way from the cutter to the output.

Chunk i is `text[cuts[i]:cuts[i + 1]]`, and `values[i]` is one word that stands for its ids. Its top
four bits count up to three ids, which lie below them. Or they say that the ids are elsewhere:

    | 0 to 3  | third id | second id | first id |
    | SPILLED |    their count | their start in `spilled` |
    | MISSED  |              the number of the miss |
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u32, u64

from hfplug.engine.ints import ALL_BITS

CHUNKS: Final = 1 << 15
CHUNK_MASK: Final = CHUNKS - 1
CUTS: Final = CHUNKS + (1 << 11)  # with room for eight times any byte, which spares a bounds check
# The most chunks that are looked up together.
GROUP_SIZE: Final = 1 << 13
GROUP_MASK: Final = GROUP_SIZE - 1

INLINE_IDS: Final = 3
ID_BITS: Final = 20
ID_MASK: Final = (1 << ID_BITS) - 1
COUNT_SHIFT: Final = 60
SPILLED: Final[u64] = 8 << COUNT_SHIFT
MISSED: Final[u64] = 12 << COUNT_SHIFT


def inline(ids: vec[i32], first: i64, last: i64) -> u64:
    """The value that holds these ids, or SPILLED if they do not fit in one."""
    if last - first > INLINE_IDS:
        return SPILLED
    value = u64(last - first) << COUNT_SHIFT
    for index in range(first, last):
        if ids[index] > ID_MASK:
            return SPILLED
        value |= u64(i64(ids[index]) << ID_BITS * (index - first))
    return value


def padding_from(size: i64) -> u64:
    """The bytes of a word beyond the first `size`. No text holds 0xFF, so 0xFF can pad keys."""
    if size >= 8:
        return 0
    return (ALL_BITS << u64(8 * max(size, 0))) & ALL_BITS


@final
class Chunks:
    def __init__(self) -> None:
        self.cuts = vec[u32]([0] * CUTS)
        self.values = vec[u64]([0] * CHUNKS)
        self.count: i64 = 0
        # The numbers of those in the latest group that have no value yet.
        self.absent = vec[u32]([0] * GROUP_SIZE)
        self.absent_count: i64 = 0

    def start(self, chunk: i64) -> i64:
        return i64(self.cuts[chunk])

    def end(self, chunk: i64) -> i64:
        return i64(self.cuts[chunk + 1])

    def add(self, end: i64) -> None:
        self.count += 1
        self.cuts[self.count] = u32(end)
