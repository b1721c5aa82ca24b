"""A plan, its shards, and its JSON."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from hfplug.pickling import reduced

VERSION = 1
TARGET_BYTES = 64 << 20
MAX_SHARDS = 16_384
_SHARD_LIMIT = 1_000_000  # a plan is held in memory and saved as one file


def digest_of(value: Any) -> str:
    """A name for a JSON value that is the same on every machine and in every release."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def whole_number(name: str, value: Any) -> int:
    """`value` as an int. A float such as 10e12 is accepted if it is whole."""
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"`{name}=` must be a whole number, not {value!r}")


@dataclass(frozen=True)
class Sizing:
    """How many shards a corpus gets."""

    target_bytes: int = TARGET_BYTES
    min_shards: int = 1
    max_shards: int = MAX_SHARDS

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, whole_number(name, value))
        if self.target_bytes <= 0:
            raise ValueError(f"`target_bytes=` must be above 0, not {self.target_bytes}")

    def count(self, size: int) -> int:
        wanted = -(-max(size, 1) // self.target_bytes)
        count = max(min(wanted, self.max_shards), self.min_shards, 1)
        if count > _SHARD_LIMIT:
            raise ValueError(
                f"A plan has at most {_SHARD_LIMIT:,} shards, and this one would have {count:,}. "
                "Lower `min_shards=` or `max_shards=`."
            )
        return count


@dataclass(frozen=True)
class Range:
    """The documents `start:stop` of one file or dataset, in row groups, rows or bytes."""

    source: str
    start: int
    stop: int | None


@dataclass(frozen=True)
class Shard:
    """A share of a corpus. A count is None if only reading the corpus would tell it."""

    ordinal: int
    examples: int | None
    tokens: int | None
    bytes: int
    id: str
    ranges: tuple[Range, ...] = ()


def new_shard(
    dataset: str,
    ordinal: int,
    examples: int | None,
    tokens: int | None,
    size: int,
    ranges: tuple[Range, ...] = (),
) -> Shard:
    shard_id = digest_of([dataset, ordinal, examples, tokens, size])
    return Shard(ordinal, examples, tokens, size, shard_id, ranges)


def total_of(counts: Iterable[int | None]) -> int | None:
    """The sum, which is unknown if any of its terms is."""
    terms = list(counts)
    return None if None in terms else sum(filter(None, terms))


@dataclass(frozen=True, repr=False)
class Plan:
    """The `shards` of the corpus whose identity is `dataset`, in the corpus's order."""

    dataset: str
    sizing: Sizing
    shards: tuple[Shard, ...]

    @property
    def total_examples(self) -> int | None:
        return total_of(shard.examples for shard in self.shards)

    @property
    def total_tokens(self) -> int | None:
        return total_of(shard.tokens for shard in self.shards)

    @property
    def total_bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)

    def layout(self) -> list[Any]:
        """Where the plan cuts, apart from the names by which its sources were given."""
        return [(shard.id, [(r.start, r.stop) for r in shard.ranges]) for shard in self.shards]

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes."""
        return {
            "version": VERSION,
            "dataset": self.dataset,
            **asdict(self.sizing),
            "total_examples": self.total_examples,
            "total_tokens": self.total_tokens,
            "total_bytes": self.total_bytes,
            "shards": [asdict(shard) for shard in self.shards],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as versioned JSON."""
        text = json.dumps(self.to_dict(), indent=2) + "\n"
        Path(path).expanduser().write_text(text, newline="\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Plan":
        """Read what `save` wrote."""
        try:
            return restore_plan(json.loads(Path(path).expanduser().read_bytes()))
        except (ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is not a plan that this hfplug reads: {cause}. Make the plan again."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(restore_plan, self.to_dict())

    def __repr__(self) -> str:
        return f"<hfplug.Plan of {self.total_bytes:,} bytes in {len(self.shards):,} shard(s)>"


def restore_plan(saved: dict[str, Any]) -> Plan:
    if saved["version"] != VERSION:
        raise ValueError(f"its version is {saved['version']!r}, not {VERSION}")
    shards = tuple(
        Shard(**shard | {"ranges": tuple(Range(**each) for each in shard["ranges"])})
        for shard in saved["shards"]
    )
    sizing = Sizing(saved["target_bytes"], saved["min_shards"], saved["max_shards"])
    return Plan(saved["dataset"], sizing, shards)
