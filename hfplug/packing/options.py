"""How to pack."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

Strategy = Literal["best-fit", "concatenate"]
Overflow = Literal["split", "truncate", "drop", "error"]

MAX_BLOCK_SIZE = 2**30


@dataclass(frozen=True)
class PackOptions:
    block_size: int
    strategy: Strategy = "best-fit"
    overflow: Overflow = "split"  # what becomes of a row that is longer than a block
    return_position_ids: bool = False

    def __post_init__(self) -> None:
        size: object = self.block_size
        if type(size) is bool or not (
            isinstance(size, Integral) and 0 < int(size) <= MAX_BLOCK_SIZE
        ):
            raise ValueError(
                f"block_size must be an integer from 1 to {MAX_BLOCK_SIZE:,}, not {size!r}."
            )
        for name, kind in (("strategy", Strategy), ("overflow", Overflow)):
            if (given := getattr(self, name)) not in get_args(kind):
                choices = ", ".join(map(repr, get_args(kind)))
                raise ValueError(f"{name} must be one of {choices}, not {given!r}.")
