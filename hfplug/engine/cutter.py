"""Find safe cuts: the places where the ids of the whole are the ids of the parts.

hfplug.tables.cuts proves which pairs of neighbouring characters allow one. Two ASCII characters
are looked up by their bytes, eight pairs at a time and without a branch. Other characters have a
class for each side, and `verdicts` gives for two classes NEVER, ALWAYS or UNLESS_JOINED. The last
means that only a token could hold the two together, and `joined` is a Bloom filter of those pairs.

One more cut needs a third character: the one before the last space of a run, which goes with the
word after it. Without it, each indented word would be a chunk of its own. It is made only in ASCII.

A character that combines, such as an accent, may change the one before it. So it also withdraws the
cut before that one.
"""

from typing import Final, final

from librt.strings import read_i64_le, read_u64_le
from librt.vecs import vec
from mypy_extensions import i64, u8, u32, u64

from hfplug.engine import utf8
from hfplug.engine.tables import CutTable

# The same numbers as UNSAFE, INSIDE and BETWEEN in hfplug.tables.cuts.seams.
NEVER: Final = 0
UNLESS_JOINED: Final = 1
ALWAYS: Final = 2

# Between two ASCII characters there is a cut if their pair's level exceeds the next threshold.
BEFORE_WORD: Final = 1
ANYWHERE: Final = 2
SPACE: Final = 0x20

# A character's traits: its right class, a flag, its left class, and the model's view of its ends.
LEFT_CLASS_SHIFT: Final = 16
FIRST_SHIFT: Final = 31
LAST_SHIFT: Final = 47
COMBINES: Final = 1 << 15
CLASS_MASK: Final = 0x7FFF
CHAR_MASK: Final = 0xFFFF
UNKNOWN_CHAR: Final = 0x10000  # BASIC_PLANE, spelled out for mypyc to fold; all beyond share it

JOINED_BITS: Final = 20
JOINED_BYTES: Final = 1 << JOINED_BITS - 3
JOINED_FACTOR: Final = 0x9_E377

SPAN: Final = 2048  # the most bytes that one call looks at
COUNT_MASK: Final = 2 * SPAN - 1
CAPACITY: Final = 4 * SPAN
POSITION_MASK: Final = (1 << 31) - 1
PAIRS: Final = 1 << 16
HIGH_BITS: Final[u64] = 0x8080_8080_8080_8080
# A cut is certain only if the two characters after it were seen.
LOOKAHEAD: Final = 8


def joined_bit(last: i64, first: i64) -> i64:
    """The letters of one script stay close together, which spares the processor's cache."""
    return (last * JOINED_FACTOR + first) & ((1 << JOINED_BITS) - 1)


def _leads() -> vec[i64]:
    """For a character's first byte: its bits, its width, and what to shift out of three bytes."""
    leads = vec[i64]([0] * 256)
    for byte in range(i64(256)):
        bits, width = utf8.decode(byte)
        shift = 6 * (3 - width)
        if width == utf8.WIDEST:
            bits = UNKNOWN_CHAR
            shift = 12
        leads[byte] = bits << shift << 16 | width << 8 | shift
    return leads


@final
class Cutter:
    def __init__(self, table: CutTable) -> None:
        self.levels: vec[u8] = table.levels
        self.thresholds: vec[u8] = table.thresholds  # 0 for a space and a word, and else 1
        self.ascii_combines: bool = table.ascii_combines
        self.traits: vec[i64] = table.traits
        self.verdicts: vec[u8] = table.verdicts
        self.right_classes: i64 = table.right_classes
        self.joined: vec[u8] = table.joined
        self.leads = _leads()
        self.cuts = vec[u32]([0] * CAPACITY)
        self.count: i64 = 0

    def find(self, text: bytes, start: i64, stop: i64, complete: bool) -> i64:
        """Put `start` and the cuts after it into `cuts`, and return how many there are.

        If the text is `complete` at `stop`, that is the last cut. `text` has bytes to spare.
        """
        cuts = self.cuts
        at = start + 1
        cuts[0] = u32(start)
        self.count = 1
        while at < stop:
            if not self.ascii_combines:
                at = self._find_in_ascii(text, at, stop)
            if at < stop:
                at = self._find_in_unicode(text, at, stop)
        # A cut before a last space may have been judged by the next document.
        limit = stop - i64(text[stop - 1] == SPACE) if complete else stop - LOOKAHEAD
        count = self.count
        while count > 1 and i64(cuts[count - 1]) >= limit:
            count -= 1
        cuts[count] = u32(stop)
        return count + i64(complete)

    def _find_in_ascii(self, text: bytes, at: i64, stop: i64) -> i64:
        """Go on by eights, while the bytes from `at - 1` to two past the eighth are ASCII."""
        levels = self.levels
        thresholds = self.thresholds
        cuts = self.cuts
        count = self.count
        # Known lengths and masked indices let the C compiler drop the bounds checks.
        assert len(levels) == PAIRS and len(thresholds) == PAIRS and len(cuts) == CAPACITY
        first = read_u64_le(text, at - 1)
        if first & HIGH_BITS:
            return at
        level = levels[i64(first & 0xFFFF)]
        behind = first >> 8 & 0xFFFF
        while at < stop:
            at &= POSITION_MASK
            ahead = read_u64_le(text, at + 2)
            if ahead & HIGH_BITS:
                break
            odd = behind | ahead << 16
            even = behind >> 8 | ahead << 8
            behind = ahead >> 48
            count &= COUNT_MASK
            for step in range(i64(0), i64(8), 2):
                cuts[count] = u32(at + step)
                count += i64(level > thresholds[i64(odd & 0xFFFF)])
                cuts[count] = u32(at + step + 1)
                count += i64(levels[i64(odd & 0xFFFF)] > thresholds[i64(even & 0xFFFF)])
                level = levels[i64(even & 0xFFFF)]
                odd >>= 16
                even >>= 16
            at += 8
        self.count = count
        return at

    def _find_in_unicode(self, text: bytes, at: i64, stop: i64) -> i64:
        """Go on by characters from the one that holds `at - 1`, until the text is ASCII again."""
        cuts = self.cuts
        traits = self.traits
        verdicts = self.verdicts
        joined = self.joined
        leads = self.leads
        right_classes = self.right_classes & CLASS_MASK
        count = self.count
        assert len(traits) == UNKNOWN_CHAR + 1 and len(joined) == JOINED_BYTES
        assert len(cuts) == CAPACITY and len(leads) == 256
        previous = at - 1
        while utf8.is_continuation(text[previous]):
            previous -= 1
        char, width = utf8.decode(read_i64_le(text, previous))
        left = traits[min(char, UNKNOWN_CHAR)]
        at = max(at, previous + width)
        while at < stop:
            at &= POSITION_MASK
            word = read_u64_le(text, at)
            lead = leads[i64(word & 0xFF)]
            char = (lead >> 16 | i64(word >> 2 & 0xFC0 | word >> 16 & 0x3F)) >> (lead & 0x1F)
            right = traits[i64(min(u64(char & POSITION_MASK), UNKNOWN_CHAR))]
            if right & COMBINES and count > 1 and i64(cuts[count - 1]) == previous:
                count -= 1
            row = (left >> LEFT_CLASS_SHIFT & CLASS_MASK) * right_classes
            verdict = i64(verdicts[row + (right & CLASS_MASK)])
            bit = joined_bit(left >> LAST_SHIFT & CHAR_MASK, right >> FIRST_SHIFT & CHAR_MASK)
            cuts[count & COUNT_MASK] = u32(at)
            count += i64(verdict > i64(joined[bit >> 3]) >> (bit & 7) & 1)
            left = right
            previous = at
            at += lead >> 8 & 0xFF
            if word & HIGH_BITS == 0:
                break
        self.count = count
        return at
