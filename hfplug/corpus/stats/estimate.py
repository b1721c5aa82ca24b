"""Estimate a corpus's tokens from a random sample of its documents.

Every document's size is known, so only the tokens per byte are estimated: a ratio estimator.
The textbook interval is too narrow when lengths are skewed, because a sample often misses the
largest documents. So the variance is also predicted from the sizes of the documents left out,
and the degrees of freedom fall when a few documents carry the error (Satterthwaite).
"""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.corpus.stats.figures import Figures
from hfplug.corpus.stats.skips import Skipped

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Moments:
    """Sums that add up between tasks, from which the error of any ratio can be worked out."""

    left_out: int = 0  # documents
    left_out_bytes: int = 0
    left_out_squares: float = 0.0  # of their bytes
    second: tuple[float, ...] = (0.0,) * 3  # tokens^(2-k) * bytes^k over the sample, for each k
    fourth: tuple[float, ...] = (0.0,) * 5  # tokens^(4-k) * bytes^k

    @classmethod
    def of(cls, tokens: Int64s, sizes: Int64s, left_out_sizes: Int64s) -> "Moments":
        t, b = tokens.astype(float), sizes.astype(float)
        second, fourth = (
            tuple(float(np.sum(t ** (power - k) * b**k)) for k in range(power + 1))
            for power in (2, 4)
        )
        squares = float(np.square(left_out_sizes, dtype=float).sum())
        return cls(len(left_out_sizes), int(left_out_sizes.sum()), squares, second, fourth)

    def __add__(self, other: "Moments") -> "Moments":
        sums = [
            tuple(map(sum, zip(a, b, strict=True))) if isinstance(a, tuple) else a + b
            for a, b in zip(astuple(self), astuple(other), strict=True)
        ]
        return Moments(*sums)  # type: ignore[arg-type]


def _residual_sum(sums: tuple[float, ...], rate: float) -> float:
    """The sum of (tokens - rate * bytes) to the power of `sums`, by the binomial theorem."""
    power = len(sums) - 1
    return max(0.0, math.fsum(math.comb(power, k) * (-rate) ** k * s for k, s in enumerate(sums)))


def _student_quantile(freedom: float) -> float:
    """Student's t for CONFIDENCE, at any real number of degrees of freedom from 1 on.

    With t = sqrt(freedom) * tan(angle), the density of the angle is cos(angle) ** (freedom - 1).
    That is bounded and smooth, so a sum over a fine grid integrates it to five digits.
    """
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 10_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))


@dataclass(frozen=True)
class RatioEstimate:
    """`tokens` is an estimate with a confidence `interval`. `documents` and `bytes` are exact.

    `sample` holds the exact `Figures` of the sampled documents, and `share` each one's chance.
    """

    sample: Figures
    share: float
    moments: Moments

    is_estimate = True
    confidence = CONFIDENCE

    @property
    def documents(self) -> int:
        return self.sample.documents + self.moments.left_out

    @property
    def bytes(self) -> int:
        return self.sample.bytes + self.moments.left_out_bytes

    @property
    def skipped(self) -> Skipped:
        return self.sample.skipped

    @property
    def _growth(self) -> float:
        """The bytes left out for each byte of the sample."""
        return self.moments.left_out_bytes / max(self.sample.bytes, 1)

    @property
    def tokens(self) -> int:
        return round(self.sample.tokens * (1 + self._growth))

    @property
    def interval(self) -> tuple[int, int]:
        """Where the true number of tokens lies, for 95% of seeds."""
        sample, moments, growth = self.sample, self.moments, self._growth
        rate = sample.tokens / max(sample.bytes, 1)
        squares = _residual_sum(moments.second, rate)
        if not (growth and squares):
            return self.tokens, self.tokens
        textbook = sample.documents / (sample.documents - 1) * growth * (1 + growth)
        by_size = moments.left_out_squares / moments.second[2] + growth**2
        fourths = max(_residual_sum(moments.fourth, rate), squares**2 / sample.documents)
        freedom = max(1.0, squares**2 / fourths)
        margin = math.ceil(_student_quantile(freedom) * math.sqrt(squares * max(textbook, by_size)))
        return max(sample.tokens, self.tokens - margin), self.tokens + margin

    def percentile(self, p: float) -> float:
        """The sample's percentile, as an estimate of the corpus's."""
        return self.sample.percentile(p)

    def __add__(self, other: "RatioEstimate") -> "RatioEstimate":
        if not isinstance(other, RatioEstimate):
            return NotImplemented
        if self.share != other.share:
            raise ValueError(f"Samples of {self.share} and of {other.share} do not add up.")
        sample, moments = self.sample + other.sample, self.moments + other.moments
        return replace(self, sample=sample, moments=moments)


# The figures of one tokenizer, or of several by name.
AnyFigures = Figures | RatioEstimate | Mapping[str, Figures | RatioEstimate]
