"""The bad records that `skip_bad` went past."""

from collections.abc import Iterable
from dataclasses import dataclass

from hfplug.corpus.read.faults import Fault

EXAMPLES_KEPT = 10


@dataclass(frozen=True)
class Skipped:
    """How many there were, and the first few. An unreadable rest of a file counts as one."""

    count: int = 0
    examples: tuple[Fault | str, ...] = ()

    @classmethod
    def of(cls, faults: Iterable[Fault]) -> "Skipped":
        return sum((cls(1, (fault,)) for fault in faults), cls())

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(self.count + other.count, (self.examples + other.examples)[:EXAMPLES_KEPT])

    def __bool__(self) -> bool:
        return self.count > 0

    def in_words(self) -> "Skipped":
        return Skipped(self.count, tuple(map(str, self.examples)))

    def __str__(self) -> str:
        more = ["..."] * (self.count > len(self.examples))
        return "\n  ".join(
            [f"skipped {self.count:,} bad record(s):", *map(str, self.examples), *more]
        )
