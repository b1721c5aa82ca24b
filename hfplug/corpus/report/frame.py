"""Statistics as a pandas data frame."""

from typing import Any

import pandas as pd

from hfplug.corpus.report.measurement import PERCENTILES, Measurement
from hfplug.corpus.report.summary import plain_figures
from hfplug.corpus.stats.figures import Figures

_KEYS = ("total", "group", "source", "file", "size")


def data_frame(results: list[Measurement], by: str | None) -> Any:
    is_grouped = bool(results[0].figures.by_group)
    by = by or ("group" if is_grouped else "total")
    if by not in _KEYS:
        raise ValueError(f"by must be one of {', '.join(map(repr, _KEYS))}, not {by!r}.")
    if by == "group" and results[0].figures.documents and not is_grouped:
        raise ValueError("These statistics have no groups. Measure them with group_by=.")
    rows = []
    for result in results:
        if by == "total":
            rows.append(
                {"tokenizer": result.name, **_estimate(result), **_row(result, result.figures)}
            )
            continue
        for key, part in getattr(result.figures, f"by_{by}").items():
            rows.append({"tokenizer": result.name, by: key, **_row(result, part)})
    return pd.DataFrame(rows)


def _estimate(result: Measurement) -> dict[str, int]:
    if (whole := result.estimate) is None:
        return {}
    low, high = whole.interval
    totals = {"documents": whole.documents, "bytes": whole.bytes, "tokens": whole.tokens}
    return {**totals, "tokens_low": low, "tokens_high": high}


def _row(result: Measurement, stats: Figures) -> dict[str, Any]:
    row = plain_figures(stats) | {f"p{p}": stats.percentile(p) for p in PERCENTILES}
    return {f"sample_{name}": value for name, value in row.items()} if result.estimate else row
