"""UTF-8, one character at a time. Its bytes travel in an integer, first byte lowest."""

from typing import Final

from mypy_extensions import i64

from hfplug.engine.ints import Ints

WIDEST: Final = 4


def is_continuation(byte: i64) -> bool:
    return byte & 0xC0 == 0x80


def width_of(char: i64) -> i64:
    return 1 + i64(char >= 0x80) + i64(char >= 0x800) + i64(char >= 0x10000)


def decode(word: i64) -> tuple[i64, i64]:
    """The character that starts in the low byte of `word`, and its width."""
    if word & 0x80 == 0:
        return word & 0x7F, 1
    second = word >> 8 & 0x3F
    if word & 0x20 == 0:
        return (word & 0x1F) << 6 | second, 2
    third = word >> 16 & 0x3F
    if word & 0x10 == 0:
        return (word & 0x0F) << 12 | second << 6 | third, 3
    return (word & 0x07) << 18 | second << 12 | third << 6 | word >> 24 & 0x3F, 4


def encode(char: i64) -> i64:
    if char < 0x80:
        return char
    last = char & 0x3F
    if char < 0x800:
        return 0x80C0 | char >> 6 | last << 8
    middle = char >> 6 & 0x3F
    if char < 0x10000:
        return 0x8080E0 | char >> 12 | middle << 8 | last << 16
    return 0x808080F0 | char >> 18 | (char >> 12 & 0x3F) << 8 | middle << 16 | last << 24


def push_bytes(char: i64, out: Ints) -> None:
    word = encode(char)
    out.push(word & 0xFF)
    while word > 0xFF:
        word >>= 8
        out.push(word & 0xFF)
