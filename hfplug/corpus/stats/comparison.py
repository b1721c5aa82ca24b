"""Several tokenizers on one corpus."""

from collections.abc import Iterator, Mapping
from typing import Any

from hfplug.corpus.stats.result import Result


class Comparison(Result, Mapping[str, Any]):
    """Each tokenizer's `Stats`, or `Estimate`, by its name."""

    def __init__(self, results: Mapping[str, Any]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Any:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __add__(self, other: "Comparison") -> "Comparison":
        if not isinstance(other, Comparison):
            return NotImplemented
        if self.keys() != other.keys():
            raise ValueError(f"Comparisons of {list(self)} and of {list(other)} do not add up.")
        return Comparison({name: result + other[name] for name, result in self.items()})
