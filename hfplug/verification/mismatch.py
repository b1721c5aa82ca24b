"""Describe where two rows of ids part."""

from dataclasses import dataclass
from typing import Any

from hfplug.core import Core
from hfplug.pickling import reduced

_CONTEXT_CHARACTERS = 40
_SHOWN_IDS = 8


@dataclass(frozen=True)
class Mismatch:
    """A document whose ids are not those of the reference."""

    document: int  # its index among the texts
    position: int  # the index of the first id that differs
    context: str  # the text around that id
    expected: list[int]  # the next few ids of the reference, from `position` on
    actual: list[int]  # and those of hfplug
    reference: str = "tokenizers"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(type(self), **vars(self))

    def __str__(self) -> str:
        return (
            f"document {self.document}, position {self.position}, near {self.context!r}: "
            f"{self.reference} gives {self.expected} and hfplug {self.actual}"
        )


def locate_mismatch(
    core: Core,
    reference: str,
    document: int,
    text: str,
    expected: list[int],
    actual: list[int],
    prefix: int,
) -> Mismatch:
    """Both rows start with `prefix` special tokens, which have no place in the text."""
    pairs = enumerate(zip(expected, actual, strict=False))
    position = next((at for at, (a, b) in pairs if a != b), min(len(expected), len(actual)))
    encoding = core.reference.encode(text, add_special_tokens=False)
    span = encoding.token_to_chars(max(position - prefix, 0))
    start = span[0] if span else len(text)
    context = text[max(start - _CONTEXT_CHARACTERS, 0) : start + _CONTEXT_CHARACTERS]
    shown = slice(position, position + _SHOWN_IDS)
    return Mismatch(document, position, context, expected[shown], actual[shown], reference)
