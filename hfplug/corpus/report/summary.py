"""What `--json` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hfplug.corpus.report.measurement import PERCENTILES, Measurement, usual_max_lengths
from hfplug.corpus.stats.figures import BREAKDOWNS, Figures

VERSION = 1
_TOKENS_LISTED = 20
_COUNTED = ("documents", "bytes", "tokens", "nulls")


def count_summary(results: list[Measurement]) -> dict[str, Any]:
    return _combined([_totals(result) for result in results])


def stats_summary(results: list[Measurement], max_lengths: Sequence[int]) -> dict[str, Any]:
    lengths = max_lengths or usual_max_lengths(results)
    summaries = []
    for result in results:
        figures = _figures(result.figures, lengths)
        for name in BREAKDOWNS:
            parts = getattr(result.figures, name).items()
            figures[name] = [{"name": key, **_figures(part, lengths)} for key, part in parts]
        summaries.append(
            {**_totals(result), **({"sample": figures} if result.estimate else figures)}
        )
    return _combined(summaries)


def _combined(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """The first tokenizer's figures are at the top, so one script reads either kind."""
    others = {"tokenizers": summaries} if len(summaries) > 1 else {}
    return {"version": VERSION, **summaries[0], **others}


def _totals(result: Measurement) -> dict[str, Any]:
    stats, estimate = result.figures, result.estimate
    whole = estimate or stats
    totals = {
        "tokenizer": result.name,
        "add_special_tokens": stats.add_special_tokens,
        "documents": whole.documents,
        "bytes": whole.bytes,
        "tokens": whole.tokens,
        "is_estimate": whole.is_estimate,
        "skipped": asdict(stats.skipped),
    }
    if estimate is None:
        by_source = [
            {"name": name, **{key: getattr(part, key) for key in _COUNTED}}
            for name, part in stats.by_source.items()
        ]
        return {**totals, "nulls": stats.nulls, "by_source": by_source}
    return {**totals, "interval": estimate.interval, "confidence": estimate.confidence}


def plain_figures(stats: Figures) -> dict[str, Any]:
    """Those that are one number each."""
    names = (
        "documents bytes characters tokens bytes_per_token empty nulls min mean max "
        "vocab_size distinct_tokens coverage unknown_rate byte_fallback_rate "
        "assistant_tokens unmasked_chats"
    )
    return {name: getattr(stats, name) for name in names.split()}


def _figures(stats: Figures, max_lengths: Sequence[int]) -> dict[str, Any]:
    return {
        **plain_figures(stats),
        "percentiles": {str(p): stats.percentile(p) for p in PERCENTILES},
        "histogram": [one._asdict() for one in stats.histogram()],
        "longest": [document._asdict() for document in stats.longest],
        "truncation": [_truncation(stats, length) for length in max_lengths],
        "most_common": [token._asdict() for token in stats.most_common(_TOKENS_LISTED)],
    }


def _truncation(stats: Figures, max_length: int) -> dict[str, Any]:
    cost = stats.truncation(max_length)._asdict()
    if stats.assistant.chats:
        cost["assistant_tokens_lost"] = stats.assistant_tokens_lost(max_length)
    return cost
