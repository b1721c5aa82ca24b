"""The options of one call, once transformers' defaults and shorthands are resolved."""

import operator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Truncation:
    max_length: int
    strategy: str  # "longest_first", "only_first" or "only_second"
    stride: int
    side: str

    def __post_init__(self) -> None:
        _check_count("max_length", self.max_length)
        _check_count("stride", self.stride)
        _check_side("truncation_side", self.side)


@dataclass(frozen=True, slots=True)
class Padding:
    length: int | None  # None pads to the longest row
    multiple: int | None
    side: str
    id: int
    token: str
    type_id: int

    def __post_init__(self) -> None:
        _check_count("max_length", 0 if self.length is None else self.length)
        _check_count("pad_to_multiple_of", 0 if self.multiple is None else self.multiple)
        _check_count("pad_token_id", self.id)
        _check_side("padding_side", self.side)

    def target(self, longest: int) -> int:
        length = longest if self.length is None else int(self.length)
        return length + -length % int(self.multiple or 1)


@dataclass(frozen=True, slots=True)
class Options:
    add_special_tokens: bool
    truncation: Truncation | None
    padding: Padding | None
    columns: tuple[str, ...]  # the keys of the result, in order


def choose_columns(
    type_ids: Any, attention: Any, special: Any, offsets: Any, length: Any, overflow: Any
) -> tuple[str, ...]:
    """The keys that transformers returns for these `return_...` flags."""
    flags = {
        "input_ids": True,
        "token_type_ids": type_ids,
        "attention_mask": attention,
        "special_tokens_mask": special,
        "offset_mapping": offsets,
        "length": length,
        "overflow_to_sample_mapping": overflow,
    }
    return tuple(name for name, wanted in flags.items() if wanted)


def _check_count(name: str, value: Any) -> None:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if not 0 <= operator.index(value) < 2**63:
        raise ValueError(f"{name} must be 0 or more, and fit 64 bits, not {value}.")


def _check_side(name: str, value: Any) -> None:
    if value not in ("left", "right"):
        raise ValueError(f'{name} must be "left" or "right", not {value!r}.')
