"""Any result, seen the same way: exact statistics for each tokenizer, maybe of a sample."""

from dataclasses import dataclass

from hfplug.corpus.stats.comparison import Comparison
from hfplug.corpus.stats.estimate import Estimate
from hfplug.corpus.stats.result import Result
from hfplug.corpus.stats.stats import Stats

PERCENTILES = (1, 5, 25, 50, 75, 90, 95, 99)
_SHORTEST_USUAL_LENGTH = 8
_USUAL_LENGTHS_SHOWN = 8


@dataclass(frozen=True)
class Subject:
    name: str
    stats: Stats
    estimate: Estimate | None = None


def subjects_of(result: Result, name: str | None = None) -> list[Subject]:
    if isinstance(result, Comparison):
        return [subject for key, one in result.items() for subject in subjects_of(one, key)]
    if isinstance(result, Estimate):
        return [Subject(name or result.sample.vocabulary.name, result.sample, result)]
    assert isinstance(result, Stats)
    return [Subject(name or result.vocabulary.name, result)]


def usual_max_lengths(subjects: list[Subject]) -> list[int]:
    """The powers of two around most of the lengths."""
    low = min(int(subject.stats.percentile(25)) for subject in subjects)
    high = max(subject.stats.max for subject in subjects)
    first, last = ((max(n, _SHORTEST_USUAL_LENGTH) - 1).bit_length() for n in (low, high))
    return [1 << power for power in range(first, last + 1)][:_USUAL_LENGTHS_SHOWN]
