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
    # What becomes of a row that is longer than a block. None splits it, unless it is masked.
    overflow: Overflow | None = None
    return_position_ids: bool = True

    def __post_init__(self) -> None:
        check_block_size(self.block_size)
        _check_choice("strategy", self.strategy, get_args(Strategy))
        if self.overflow is not None:
            _check_choice("overflow", self.overflow, get_args(Overflow))


def check_block_size(size: object) -> None:
    if type(size) is bool or not (isinstance(size, Integral) and 0 < int(size) <= MAX_BLOCK_SIZE):
        raise ValueError(
            f"block_size must be an integer from 1 to {MAX_BLOCK_SIZE:,}, not {size!r}."
        )


def _check_choice(name: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}.")
