"""Unicode as `tokenizers` knows it. scripts/probe_unicode.py writes the data."""

import json
import lzma
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any

from hfplug.tables.charsets import CharSet

CATEGORY_GROUPS = {
    "l": "lu ll lt lm lo",
    "m": "mn mc me",
    "n": "nd nl no",
    "p": "pc pd ps pe pi pf po",
    "s": "sm sc sk so",
    "z": "zs zl zp",
    "c": "cc cf co cn",
}
LONG_NAMES = {"letter": "l", "mark": "m", "number": "n", "punctuation": "p", "symbol": "s"}

# GPT-2 spells each byte as a visible character: itself, or else the next one from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
BYTE_ALPHABET = "".join(
    chr(byte if byte in _VISIBLE else 0x100 + _HIDDEN.index(byte)) for byte in range(256)
)
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))  # SentencePiece's byte fallback


@cache
def _load(name: str) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(lzma.decompress(Path(__file__).with_name(name).read_bytes()))
    return data


@cache
def charset(name: str) -> CharSet:
    """The set with this name. KeyError if there is none."""
    name = LONG_NAMES.get(name, name)
    if name in CATEGORY_GROUPS:
        return reduce(or_, map(charset, CATEGORY_GROUPS[name].split()))
    return CharSet(tuple(_load("charsets.json.xz")[name]))


def mapping(name: str) -> dict[str, Any]:
    found: dict[str, Any] = _load("mappings.json.xz")[name]
    return found
