"""Cuts inside a piece: BPE cannot merge across two characters that no token holds side by side."""

import numpy as np

from hfplug.engine.cutter import JOINED_BITS, JOINED_FACTOR
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.tables.bpe import BpeTokens
from hfplug.tables.charsets import Array, code_points, look_up
from hfplug.tables.cuts.seams import CHARS, INSIDE, UNKNOWN, UNSAFE, PairTable, Seams
from hfplug.tables.words import Words

# Decoding spells a stray byte as a surrogate. No text holds the byte 0xFF, so it parts the tokens.
STRAY = 0xDC00
WORD_END = STRAY + 0xFF

FIRST_BYTE = np.select(
    [CHARS < 0x80, CHARS < 0x800], [CHARS, 0xC0 | CHARS >> 6], 0xE0 | CHARS >> 12
)
LAST_BYTE = np.where(CHARS < 0x80, CHARS, 0x80 | CHARS & 0x3F)
MIDDLE_BYTE = np.where(CHARS < 0x800, LAST_BYTE, 0x80 | CHARS >> 6 & 0x3F)


def joined_bits(last: Array, first: Array) -> Array:
    """As `joined_bit` in the cutter."""
    bits: Array = (last.astype(np.int64) * JOINED_FACTOR + first) & (1 << JOINED_BITS) - 1
    return bits


def pass_through_model(seams: Seams, vocabulary: BpeTokens, chars: Array) -> Seams:
    """Leave INSIDE only the seams that are safe unless their characters are `joined`."""
    unsure = ~_has_symbols(vocabulary)
    # A cut must not leave a part that `ignore_merges` would take for a whole piece.
    whole_only = np.minimum(spell(vocabulary.whole_only, vocabulary.byte_level), UNKNOWN)
    opens, closes = unsure.copy(), unsure.copy()
    opens[whole_only[1:][whole_only[:-1] == WORD_END]] = True
    closes[whole_only[:-1][whole_only[1:] == WORD_END]] = True
    seams = seams.forbid(closes, True).forbid(True, opens)
    return seams.judge(_partial_chars(chars)) if vocabulary.byte_level else seams


def joined(chars: Array) -> Array:
    """The Bloom filter of the neighbours within tokens, a flag for each bit."""
    left, right = chars[:-1], chars[1:]
    real = (np.maximum(left, right) < UNKNOWN) & ~_is_stray(left) & ~_is_stray(right)
    flags = np.zeros(1 << JOINED_BITS, bool)
    flags[joined_bits(left[real], right[real])] = True
    return flags


def spell(words: Words, byte_level: bool) -> Array:
    """The characters of all words, with WORD_END around each."""
    if not byte_level:
        return np.insert(words.units, words.bounds, WORD_END)
    data = np.insert(words.units.astype(np.uint8), words.bounds, WORD_END - STRAY)
    return code_points(data.tobytes().decode(errors="surrogateescape"))


def _is_stray(chars: Array) -> Array:
    stray: Array = chars >> 8 == STRAY >> 8
    return stray


def _has_symbols(vocabulary: BpeTokens) -> Array:
    """Which characters are sure to leave no unknown token waiting, and not to vanish."""
    symbols: Array = look_up(vocabulary.alphabet, CHARS) != ABSENT
    if vocabulary.byte_level:
        symbols = symbols[FIRST_BYTE] & symbols[MIDDLE_BYTE] & symbols[LAST_BYTE]
    else:
        falls_back = vocabulary.fallback != ABSENT
        if (symbols[:0x80] | falls_back[:0x80]).all() and falls_back[0x80:0xF5].all():
            symbols[:] = True
    symbols[UNKNOWN] = False
    return symbols


def _partial_chars(chars: Array) -> PairTable:
    """Where a token holds part of a character, forbid all seams with the same two bytes."""
    left, right = chars[:-1], chars[1:]
    partial = (_is_stray(left) | _is_stray(right)) & (left != WORD_END) & (right != WORD_END)
    left, right = left[partial], right[partial]
    last = np.where(_is_stray(left), left - STRAY, LAST_BYTE[np.where(left < UNKNOWN, left, 0)])
    first = np.where(_is_stray(right), right - STRAY, FIRST_BYTE[np.minimum(right, UNKNOWN)])
    verdicts = np.full((256, 256), INSIDE)
    verdicts[last, first] = UNSAFE
    return PairTable.of_known(LAST_BYTE, FIRST_BYTE, verdicts)
