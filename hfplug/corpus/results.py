"""What `hfplug.stats` returns: figures that can save, report and show themselves."""

import os
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, cast

from hfplug.corpus.report import html, terminal
from hfplug.corpus.report.measurement import measurements_of
from hfplug.corpus.stats.estimate import AnyFigures, RatioEstimate
from hfplug.corpus.stats.figures import Figures, map_parts
from hfplug.corpus.stats.storage import from_json, to_json
from hfplug.pickling import reduced


class _Presentable:
    @property
    def _figures(self) -> AnyFigures:
        return cast(AnyFigures, self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything as versioned JSON, which `hfplug.load_stats` reads."""
        Path(path).expanduser().write_text(to_json(self._figures), "utf-8")

    def report(self, path: str | os.PathLike[str], max_length: int | None = None) -> None:
        """Write one self-contained HTML page with tables and plots.

        `max_length` is marked in a plot, and its cost is shown in place of the usual lengths'.
        """
        from hfplug.corpus.report.page import render_page  # matplotlib is slow to import

        if not isinstance(max_length, Real | None):
            raise TypeError(f"max_length is one number of tokens, such as 512, not {max_length!r}.")
        page = render_page(self._figures, [max_length] if max_length else [])
        Path(path).expanduser().write_text(page, "utf-8")

    def to_pandas(self, by: str | None = None) -> Any:
        """A data frame with a row for each tokenizer, and for each of its groups if there are any.

        `by` chooses other rows: "total", "group", "source", "file" or "size".
        """
        from hfplug.corpus.report.frame import data_frame  # pandas is slow to import

        return data_frame(measurements_of(self._figures), by)

    def __repr__(self) -> str:
        return terminal.render_text(self._figures)

    def _repr_html_(self) -> str:
        return html.render_fragment(self._figures)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(restore_statistics, to_json(self._figures))


class Stats(_Presentable, Figures):
    """The exact statistics of a corpus, or of a part of one, under one tokenizer."""


class Estimate(_Presentable, RatioEstimate):
    """A corpus's number of tokens, estimated from the `Stats` of a `sample` of its documents."""


class Comparison(_Presentable, Mapping[str, Any]):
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


def result_of(figures: AnyFigures) -> Any:
    if isinstance(figures, Mapping):
        return Comparison({name: result_of(one) for name, one in figures.items()})
    if isinstance(figures, RatioEstimate):
        return Estimate(result_of(figures.sample), figures.share, figures.moments)
    return map_parts(figures, lambda part: Stats(**vars(part)))


def load_stats(path: str | os.PathLike[str]) -> Any:
    """Read a `Stats`, `Estimate` or `Comparison` that `save` or `hfplug stats --save` wrote."""
    return result_of(from_json(Path(path).expanduser().read_bytes(), str(path)))


def restore_statistics(stored: str) -> Any:
    return result_of(from_json(stored, "The pickle"))
