"""The report's plots, as SVG from matplotlib."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from hfplug.corpus.display import visible
from hfplug.corpus.report.measurement import Measurement
from hfplug.corpus.report.tables import group_name, largest_keys
from hfplug.corpus.stats.figures import Figures, ratio

_POINTS = 300
_BINS = 50
_MOST_BARS = 12
_LABEL_CHARACTERS = 32
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, and has fonts for every script
    "svg.hashsalt": "hfplug",
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


def plots_of(results: list[Measurement], max_lengths: Sequence[int]) -> dict[str, str]:
    """The SVG of each plot, by its title."""
    if not all(result.figures.tokens for result in results):
        return {}
    first = results[0].figures
    by = "group" if first.by_group else "file" if len(first.by_file) > 1 else "size"
    drawings: dict[str, Callable[..., None]] = {
        "Document lengths": _lengths,
        "Tokens kept at each max_length": partial(_kept, marks=max_lengths),
        "Token frequency by rank": _ranks,
    }
    if not first.is_from_ids:
        drawings[f"Bytes per token, by {by}"] = partial(_compared, by=by)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {title: _svg(draw, results) for title, draw in drawings.items()}


def _svg(draw: Callable[..., None], results: list[Measurement]) -> str:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.add_subplot()
    draw(axes, results)
    if len(results) > 1:
        handles = axes.get_legend_handles_labels()[0]
        names = [_label(visible(result.name)) for result in results]
        figure.legend(handles, names, loc="outside upper center", ncols=3, fontsize="small")
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _label(text: str) -> str:
    return text if len(text) <= _LABEL_CHARACTERS else "…" + text[1 - _LABEL_CHARACTERS :]


def _log_steps(low: int, high: int, count: int) -> list[int]:
    return sorted(set(np.geomspace(max(low, 1), high, count).round().astype(int).tolist()))


def _plain_numbers(axis: Any) -> None:
    axis.set_major_formatter(EngFormatter(sep=""))
    axis.set_minor_formatter(NullFormatter())


def _length_range(results: list[Measurement]) -> tuple[int, int]:
    """At least a factor of ten, so that a logarithmic axis has a label."""
    high = max(10, *(result.figures.max + 1 for result in results))
    return max(1, min(high // 10, *(result.figures.min for result in results))), high


def _lengths(axes: Any, results: list[Measurement]) -> None:
    edges = _log_steps(*_length_range(results), _BINS)
    for result in results:
        # A logarithmic axis has no 0, so the first bin takes in the empty documents.
        counts = [one.documents for one in result.figures.histogram([0, *edges[1:]])]
        axes.stairs(counts, edges, fill=len(results) == 1, linewidth=1.5, label="documents")
    axes.set(xscale="log", xlabel="tokens in a document", ylabel="documents")
    _plain_numbers(axes.xaxis)


def _kept(axes: Any, results: list[Measurement], marks: Sequence[int]) -> None:
    lengths = _log_steps(*_length_range(results), _POINTS)
    for result in results:
        stats = result.figures
        kept = [1 - ratio(stats.truncation(n).tokens_lost, stats.tokens) for n in lengths]
        axes.plot(lengths, kept, label="kept")
    for length in marks:
        axes.axvline(length, color="gray", linestyle=":")
    axes.set(xscale="log", xlabel="max_length", ylabel="tokens kept", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _plain_numbers(axes.xaxis)


def _ranks(axes: Any, results: list[Measurement]) -> None:
    for result in results:
        counts = np.sort(result.figures.frequencies.counts)[::-1]
        ranks = np.array(_log_steps(1, len(counts), _POINTS))
        axes.plot(ranks, counts[ranks - 1], label="count")
    axes.set(xscale="log", yscale="log", xlabel="rank", ylabel="occurrences")
    _plain_numbers(axes.xaxis)
    _plain_numbers(axes.yaxis)


def _compared(axes: Any, results: list[Measurement], by: str) -> None:
    first = getattr(results[0].figures, f"by_{by}")
    keys = list(first) if by == "size" else largest_keys(first, _MOST_BARS)
    places = np.arange(len(keys) + 1)
    height = 0.8 / len(results)
    for index, result in enumerate(results):
        parts = getattr(result.figures, f"by_{by}")
        shown = [result.figures, *(parts.get(key, Figures()) for key in keys)]
        shift = (index + 0.5) * height - 0.4
        axes.barh(places + shift, [stats.bytes_per_token for stats in shown], height, label="rate")
    axes.set_yticks(places, ["(all)", *(_label(group_name(key)) for key in keys)])
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set_xlabel("bytes per token")
