"""Find safe cuts: the places where the ids of the whole are the ids of the parts.

hfplug.tables.cuts proves two kinds of cut, and either is enough:

- By a *pair* of neighbours. Each character has a class for each side, and `verdicts` gives for two
  classes NEVER, ALWAYS or UNLESS_JOINED. The last means that only a token could hold the two
  together, and `joined` is a Bloom filter of those pairs.
- By an *automaton* that follows the pre-tokenizer's pattern. It judges a seam one character late,
  and so sees two characters after it.

ASCII goes by eight bytes and without a branch: through the automaton if there is one, two bytes a
step, and else by pairs. A combining character, such as an accent, may change the one before it. So
it withdraws the cuts that were judged by that one.
"""

from typing import Final, final

from librt.strings import read_i64_le, read_u64_le
from librt.vecs import vec
from mypy_extensions import i64, u8, u16, u32, u64

from hfplug.engine import utf8
from hfplug.engine.chunks import CHUNK_MASK, CUTS, Chunks
from hfplug.engine.tables import CutTable

# The same numbers as UNSAFE, INSIDE and BETWEEN in hfplug.tables.cuts.seams.
NEVER: Final = 0
UNLESS_JOINED: Final = 1
ALWAYS: Final = 2

# A character's traits: its right class, a flag, its left class, and the model's view of its ends.
COMBINES_SHIFT: Final = 15
LEFT_CLASS_SHIFT: Final = 16
FIRST_SHIFT: Final = 31
LAST_SHIFT: Final = 47
CLASS_MASK: Final = 0x7FFF
CHAR_MASK: Final = 0xFFFF
UNKNOWN_CHAR: Final = 0x10000  # BASIC_PLANE, spelled out for mypyc to fold; all beyond share it

JOINED_BITS: Final = 20
JOINED_BYTES: Final = 1 << JOINED_BITS - 3
JOINED_FACTOR: Final = 0x9_E377

POSITION_MASK: Final = (1 << 31) - 1
BYTE_VALUES: Final = 1 << 8
PAIRS: Final = 1 << 16  # of bytes, read as one number
HIGH_BITS: Final[u64] = 0x8080_8080_8080_8080
# A cut is certain only after three more characters: its right one, the next, which the automaton
# judges by, and one that may combine with that.
LOOKAHEAD: Final = 12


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
    def __init__(self, table: CutTable, within_pieces: bool) -> None:
        self.traits: vec[i64] = table.traits
        self.verdicts: vec[u8] = table.verdicts
        self.right_classes: i64 = table.right_classes
        self.joined: vec[u8] = table.joined
        self.safe_pairs: vec[u8] = table.safe_pairs
        if not within_pieces:
            self.joined = vec[u8]([0xFF] * JOINED_BYTES)
            self.safe_pairs = table.between_pairs
        self.ascii_combines: bool = table.ascii_combines
        # A move is the next state, and in its lowest bit a verdict. State 0 assumes nothing.
        self.moves: vec[u16] = table.moves  # by state and right class
        self.pair_classes: vec[u8] = table.pair_classes  # of two bytes
        self.pair_moves: vec[u8] = table.pair_moves  # by such a class and a state
        # A state of `pair_moves` is one of `moves`, together with the two verdicts that led to it.
        self.plain_states: vec[u8] = table.plain_states
        self.is_cut: vec[u8] = table.is_cut  # all the first verdicts, and then all the second
        self.uses_automaton = len(self.pair_moves) > 0  # for ASCII
        self.state: i64 = 0
        self.start: i64 = 0
        self.leads = _leads()

    def find_one(self, text: bytes, start: i64, stop: i64, chunks: Chunks) -> i64:
        """A cut after any `start`, or 0. Pairs can also cut within a piece of any length."""
        self.uses_automaton = False
        self.find(text, start, stop, False, chunks)
        self.uses_automaton = len(self.pair_moves) > 0
        found, chunks.count = chunks.count, 0
        return chunks.end(0) * i64(found > 0)

    def find(self, text: bytes, start: i64, stop: i64, complete: bool, chunks: Chunks) -> None:
        """Add the chunks from `start` on. If the text is `complete`, the last ends at `stop`.

        `chunks` must have room for one for each byte, and `text` has bytes to spare.
        """
        before = chunks.count
        chunks.cuts[before] = u32(start)
        self.state = 0
        self.start = start
        at = self._find_in_unicode(text, start, stop, True, chunks)
        while at < stop:
            if self.uses_automaton:
                at = self._find_by_automaton(text, at, stop, chunks)
            else:
                at = self._find_by_pairs(text, at, stop, chunks)
            at = self._find_in_unicode(text, at, stop, False, chunks)
        if complete:
            chunks.add(stop)
        while not complete and chunks.count > before:
            if chunks.start(chunks.count) <= stop - LOOKAHEAD:
                break
            chunks.count -= 1

    def _find_by_automaton(self, text: bytes, at: i64, stop: i64, chunks: Chunks) -> i64:
        """Go on by eights, from the seam between the two ASCII bytes before `at`."""
        cuts = chunks.cuts
        classes = self.pair_classes
        moves = self.pair_moves
        is_cut = self.is_cut
        # Known lengths and masked indices let the C compiler drop the bounds checks.
        assert len(classes) == PAIRS and len(moves) == PAIRS and len(is_cut) == 2 * BYTE_VALUES
        assert len(cuts) == CUTS
        count = chunks.count
        state = self.state & 0xFF
        while at <= stop - 8:
            word = read_u64_le(text, at & POSITION_MASK)
            if word & HIGH_BITS:
                break
            count &= CHUNK_MASK
            for step in range(i64(0), i64(8), 2):
                state = i64(moves[(i64(classes[i64(word & 0xFFFF)]) << 8) + state])
                cuts[count + 1] = u32(at + step - 1)
                count += i64(is_cut[state])
                cuts[count + 1] = u32(at + step)
                count += i64(is_cut[BYTE_VALUES + state])
                word >>= 16
            at += 8
        chunks.count = count
        self.state = i64(self.plain_states[state])
        return at

    def _find_by_pairs(self, text: bytes, at: i64, stop: i64, chunks: Chunks) -> i64:
        """The same by pairs. The automaton does not see this text, so it must start over."""
        cuts = chunks.cuts
        safe = self.safe_pairs
        assert len(safe) == PAIRS and len(cuts) == CUTS
        count = chunks.count
        behind = read_u64_le(text, at - 2) & 0xFFFF
        while at <= stop - 8:
            word = read_u64_le(text, at & POSITION_MASK)
            if word & HIGH_BITS:
                break
            even = behind | word << 16
            odd = behind >> 8 | word << 8
            behind = word >> 48
            count &= CHUNK_MASK
            for step in range(i64(0), i64(8), 2):
                cuts[count + 1] = u32(at + step - 1)
                count += i64(safe[i64(even & 0xFFFF)])
                cuts[count + 1] = u32(at + step)
                count += i64(safe[i64(odd & 0xFFFF)])
                even >>= 16
                odd >>= 16
            at += 8
        chunks.count = count
        self.state = 0
        return at

    def _find_in_unicode(self, text: bytes, at: i64, stop: i64, first: bool, chunks: Chunks) -> i64:
        """Go on by characters, until ASCII lies on both sides. `first` is at the text's start."""
        cuts = chunks.cuts
        traits = self.traits
        verdicts = self.verdicts
        joined = self.joined
        leads = self.leads
        moves = self.moves
        right_classes = self.right_classes & CLASS_MASK
        assert len(traits) == UNKNOWN_CHAR + 1 and len(joined) == JOINED_BYTES
        assert len(cuts) == CUTS and len(leads) == 256
        count = chunks.count
        state = self.state & CHAR_MASK
        # Whether the seam before the last character is safe by its pair, and whether the seam
        # before that became a cut only by that character.
        by_pair: i64 = 0
        revocable: i64 = 0
        if first:
            previous = at
            char, width = utf8.decode(read_i64_le(text, at))
            left = traits[min(char, UNKNOWN_CHAR)]
            state = i64(moves[left & CLASS_MASK]) >> 1
            at += width
        else:
            previous = at - 1
            left = traits[i64(text[previous])]
            by_pair = i64(self.safe_pairs[i64(read_u64_le(text, at - 2) & 0xFFFF)])
            revocable = i64(self.uses_automaton and i64(cuts[count]) == at - 2)
            revocable &= i64(at - 2 > self.start)
        last_exit = (stop - 8) * i64(not self.ascii_combines)
        while at < stop:
            at &= POSITION_MASK
            word = read_u64_le(text, at)
            lead = leads[i64(word & 0xFF)]
            char = (lead >> 16 | i64(word >> 2 & 0xFC0 | word >> 16 & 0x3F)) >> (lead & 0x1F)
            right = traits[i64(min(u64(char & POSITION_MASK), UNKNOWN_CHAR))]
            move = i64(moves[state * right_classes + (right & CLASS_MASK)])
            state = move >> 1
            combines = right >> COMBINES_SHIFT & 1
            count -= revocable & combines
            cuts[(count & CHUNK_MASK) + 1] = u32(previous)
            is_cut = (move & 1 | by_pair) & ~combines
            count += is_cut
            revocable = is_cut & ~by_pair

            row = (left >> LEFT_CLASS_SHIFT & CLASS_MASK) * right_classes
            verdict = i64(verdicts[row + (right & CLASS_MASK)])
            bit = joined_bit(left >> LAST_SHIFT & CHAR_MASK, right >> FIRST_SHIFT & CHAR_MASK)
            by_pair = i64(verdict > i64(joined[bit >> 3]) >> (bit & 7) & 1)
            left = right
            follows_ascii = at - previous == 1
            previous = at
            at += lead >> 8 & 0xFF
            if word & HIGH_BITS == 0 and follows_ascii and at < last_exit:
                break
        if at >= stop:
            cuts[(count & CHUNK_MASK) + 1] = u32(previous)
            count += by_pair
        chunks.count = count
        self.state = state
        return at
