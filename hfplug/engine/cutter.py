"""Find safe cuts: the places where the ids of the whole are the ids of the parts.

hfplug.tables.cuts proves which pairs of neighbouring characters allow one. Two ASCII characters
are looked up by their bytes, eight pairs at a time and without a branch. Other characters have a
class for each side, and `verdicts` gives for two classes NEVER, ALWAYS or UNLESS_JOINED. The last
means that only a token could hold the two together, and `joined` is a Bloom filter of those pairs.

One more cut needs a third character: the one before the last space of a run, which goes with the
word after it. Without it, each indented word would be a chunk of its own. It is made only in ASCII.

A character that clings, such as an accent, may change the one before it. So it also withdraws the
cut before that one.
"""

from typing import Final, final

from librt.strings import read_i64_le, read_u64_le
from librt.vecs import vec
from mypy_extensions import i32, i64, u8, u64

from hfplug.engine import utf8
from hfplug.engine.ints import Table, zeros

NEVER: Final = 0
UNLESS_JOINED: Final = 1
ALWAYS: Final = 2

# The flags of `indentation`: a character that may stand before the last space, and after it.
BEFORE_SPACE: Final = 1
AFTER_SPACE: Final = 2
SPACE: Final = 0x20

# A character's traits: its two classes, what the model sees at its two ends, and a flag.
RIGHT_CLASS_SHIFT: Final = 0
LEFT_CLASS_SHIFT: Final = 16
FIRST_SHIFT: Final = 31
LAST_SHIFT: Final = 47
CLINGS: Final = 1 << 15
CLASS_MASK: Final = 0x7FFF
CHAR_MASK: Final = 0xFFFF
UNKNOWN_CHAR: Final = 0x10000  # stands for everything beyond the basic plane

JOINED_BITS: Final = 20
JOINED_FACTOR: Final = 0x9_E377

SPAN: Final = 2048  # the most bytes that one call looks at
CAPACITY: Final = 4 * SPAN
PAIRS: Final = 1 << 16
HIGH_BITS: Final[u64] = 0x8080_8080_8080_8080
# A cut is certain only if the two characters after it were seen.
LOOKAHEAD: Final = 8


def joined_bit(last: i64, first: i64) -> i64:
    """The letters of one script stay close together, which spares the processor's cache."""
    return (last * JOINED_FACTOR + first) & ((1 << JOINED_BITS) - 1)


@final
class Cutter:
    def __init__(self, table: Table) -> None:
        self.ascii_pairs: vec[u8] = table["ascii_pairs"]
        self.indentation: vec[u8] = table["indentation"]
        self.ascii_clings: bool = table["ascii_clings"]
        self.traits: vec[i64] = table["traits"]
        self.verdicts: vec[u8] = table["verdicts"]
        self.right_classes: i64 = table["right_classes"]
        self.joined: vec[u8] = table["joined"]
        self.cuts = zeros(CAPACITY)

    def find(self, text: bytes, start: i64, stop: i64, complete: bool) -> i64:
        """Put `start` and the cuts after it into `cuts`, and return how many there are.

        If the text is `complete` at `stop`, that is the last cut. `text` has 16 bytes to spare.
        """
        cuts = self.cuts
        at = start + 1
        cuts[0] = i32(start)
        count: i64 = 1
        while at < stop:
            if not self.ascii_clings:
                at, count = _find_in_ascii(
                    self.ascii_pairs, self.indentation, text, at, stop, cuts, count
                )
            if at < stop:
                at, count = self._find_in_unicode(text, at, stop, count)
        # A cut before a last space may have been judged by the next document.
        limit = stop - i64(text[stop - 1] == SPACE) if complete else stop - LOOKAHEAD
        while count > 1 and i64(cuts[count - 1]) >= limit:
            count -= 1
        cuts[count] = i32(stop)
        return count + i64(complete)

    def _find_in_unicode(self, text: bytes, at: i64, stop: i64, count: i64) -> tuple[i64, i64]:
        """Go on by characters from the one that holds `at - 1`, until the text is ASCII again."""
        cuts = self.cuts
        traits = self.traits
        verdicts = self.verdicts
        joined = self.joined
        previous = at - 1
        while utf8.is_continuation(text[previous]):
            previous -= 1
        char, width = utf8.decode(read_i64_le(text, previous))
        left = traits[min(char, UNKNOWN_CHAR)]
        at = max(at, previous + width)
        while at < stop:
            word = read_i64_le(text, at)
            char, width = utf8.decode(word)
            right = traits[min(char, UNKNOWN_CHAR)]
            if right & CLINGS and count > 1 and i64(cuts[count - 1]) == previous:
                count -= 1
            row = (left >> LEFT_CLASS_SHIFT & CLASS_MASK) * self.right_classes
            verdict = i64(verdicts[row + (right & CLASS_MASK)])
            if verdict == UNLESS_JOINED:
                bit = joined_bit(left >> LAST_SHIFT & CHAR_MASK, right >> FIRST_SHIFT & CHAR_MASK)
                verdict -= i64(joined[bit >> 3]) >> (bit & 7) & 1
            cuts[count] = i32(at)
            count += i64(verdict != NEVER)
            left = right
            previous = at
            at += width
            if (read_u64_le(text, previous) | read_u64_le(text, previous + 3)) & HIGH_BITS == 0:
                break
        return at, count


def _has_space_after_blank(before: u64, after: u64) -> bool:
    """Whether a byte of `after` is a space, and the same byte of `before` no more than a space."""
    visible = before + 0x5F5F_5F5F_5F5F_5F5F
    other = (after ^ 0x2020_2020_2020_2020) + 0x7F7F_7F7F_7F7F_7F7F
    return (visible | other) & HIGH_BITS != HIGH_BITS


def _find_in_ascii(
    safe: vec[u8], indentation: vec[u8], text: bytes, at: i64, stop: i64, cuts: vec[i32], count: i64
) -> tuple[i64, i64]:
    # Known lengths and masked indices let the C compiler drop the bounds checks.
    assert len(safe) == PAIRS and len(indentation) == 256 and len(cuts) == CAPACITY
    while at < stop:
        even = read_u64_le(text, at - 1)
        odd = read_u64_le(text, at)
        if (even | odd) & HIGH_BITS:
            break
        count &= 2 * SPAN - 1
        block_end = at + 8
        if _has_space_after_blank(even, odd):
            if read_u64_le(text, at + 2) & HIGH_BITS:
                break
            following = read_u64_le(text, at + 1)
            while at < block_end:
                sides = indentation[i64(even & 0xFF)] & indentation[i64(following & 0xFF)] >> 1
                cuts[count] = i32(at)
                count += i64(safe[i64(even & 0xFF | odd << 8 & 0xFF00)]) | (
                    i64(sides) & i64(odd & 0xFF == SPACE)
                )
                even >>= 8
                odd >>= 8
                following >>= 8
                at += 1
            continue
        while at < block_end:
            cuts[count] = i32(at)
            count += i64(safe[i64(even & 0xFFFF)])
            cuts[count] = i32(at + 1)
            count += i64(safe[i64(odd & 0xFFFF)])
            even >>= 16
            odd >>= 16
            at += 2
    return at, count
