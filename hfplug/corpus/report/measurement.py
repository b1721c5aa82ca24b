"""Any result, seen the same way: exact statistics for each tokenizer, maybe of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass

from hfplug.corpus.stats.estimate import AnyFigures, RatioEstimate
from hfplug.corpus.stats.figures import Figures

PERCENTILES = (1, 5, 25, 50, 75, 90, 95, 99)
_SHORTEST_USUAL_LENGTH = 8
_USUAL_LENGTHS_SHOWN = 8


@dataclass(frozen=True)
class Measurement:
    name: str  # of the tokenizer
    figures: Figures  # of the sample, if there is an estimate
    estimate: RatioEstimate | None = None


def measurements_of(figures: AnyFigures, name: str | None = None) -> list[Measurement]:
    if isinstance(figures, Mapping):
        return [measurements_of(one, key)[0] for key, one in figures.items()]
    if isinstance(figures, RatioEstimate):
        return [Measurement(name or figures.sample.vocabulary.name, figures.sample, figures)]
    return [Measurement(name or figures.vocabulary.name, figures)]


def usual_max_lengths(results: list[Measurement]) -> list[int]:
    """The powers of two around most of the lengths."""
    low = min(int(result.figures.percentile(25)) for result in results)
    high = max(result.figures.max for result in results)
    first, last = ((max(n, _SHORTEST_USUAL_LENGTH) - 1).bit_length() for n in (low, high))
    return [1 << power for power in range(first, last + 1)][:_USUAL_LENGTHS_SHOWN]
