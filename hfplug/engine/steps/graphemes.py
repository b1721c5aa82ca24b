"""Extended grapheme clusters (Unicode annex 29), as far as `Precompiled` can tell them apart.

Flags are not paired: a regional indicator has four bytes, so either way it is mapped alone.
"""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.lookup.char_table import CharTable

JOINING: Final = 1 << 0
PREPEND: Final = 1 << 1
CONTROL: Final = 1 << 2
PICTOGRAPH: Final = 1 << 3
PICTOGRAPH_EXTEND: Final = 1 << 4
CONSONANT: Final = 1 << 5
LINKER: Final = 1 << 6
CONJUNCT_EXTEND: Final = 1 << 7
JAMO_LEAD: Final = 1 << 8
JAMO_VOWEL: Final = 1 << 9
JAMO_TRAIL: Final = 1 << 10
SYLLABLE: Final = 1 << 11

CR: Final = 0x0D
LF: Final = 0x0A
ZERO_WIDTH_JOINER: Final = 0x200D
FIRST_SYLLABLE: Final = 0xAC00
TRAILS_PER_SYLLABLE: Final = 28


def grapheme_end(kinds: CharTable, chars: vec[i32], start: i64, end: i64) -> i64:
    last = i64(chars[start])
    before = kinds.get(last)
    if before & CONTROL:
        is_crlf = last == CR and start + 1 < end and chars[start + 1] == LF
        return start + 1 + i64(is_crlf)
    in_emoji = before & PICTOGRAPH != 0
    in_conjunct = before & CONSONANT != 0
    awaited: i64 = 0  # the kinds that would go on with an emoji sequence or a conjunct
    for at in range(start + 1, end):
        char = i64(chars[at])
        kind = kinds.get(char)
        joins = kind & (JOINING | awaited | _jamo_after(last, before)) | before & PREPEND
        if kind & CONTROL or not joins:
            return at
        still_linked = awaited & CONSONANT != 0 and kind & CONJUNCT_EXTEND != 0
        awaited = CONSONANT * i64(in_conjunct and (kind & LINKER != 0 or still_linked))
        if in_emoji and char == ZERO_WIDTH_JOINER:
            awaited |= PICTOGRAPH
        in_emoji = kind & PICTOGRAPH != 0 or (in_emoji and kind & PICTOGRAPH_EXTEND != 0)
        in_conjunct = kind & CONSONANT != 0 or (in_conjunct and kind & CONJUNCT_EXTEND != 0)
        last = char
        before = kind
    return end


def _jamo_after(char: i64, kind: i64) -> i64:
    """The kinds of Hangul that go on with the syllable that `char` is part of."""
    if kind & JAMO_LEAD:
        return JAMO_LEAD | JAMO_VOWEL | SYLLABLE
    if kind & JAMO_VOWEL or (
        kind & SYLLABLE and (char - FIRST_SYLLABLE) % TRAILS_PER_SYLLABLE == 0
    ):
        return JAMO_VOWEL | JAMO_TRAIL
    return JAMO_TRAIL * i64(kind & (JAMO_TRAIL | SYLLABLE) != 0)
