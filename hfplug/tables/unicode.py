"""Unicode as `tokenizers` knows it. scripts/probe_unicode.py writes the data."""

import json
import lzma
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any

from hfplug.spec.installed import follows_unicode_16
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


@cache
def _load(name: str) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(lzma.decompress(Path(__file__).with_name(name).read_bytes()))
    return data


def table(file: str, name: str) -> Any:
    """As the installed release has it."""
    older = _load("unicode16.json.xz")
    return older[name] if name in older and follows_unicode_16(name) else _load(file)[name]


@cache
def charset(name: str) -> CharSet:
    """The set with this name. KeyError if there is none."""
    name = LONG_NAMES.get(name, name)
    if name in CATEGORY_GROUPS:
        return reduce(or_, map(charset, CATEGORY_GROUPS[name].split()))
    return CharSet(tuple(table("charsets.json.xz", name)))


def mapping(name: str) -> dict[str, Any]:
    found: dict[str, Any] = table("mappings.json.xz", name)
    return found
