"""What `--json` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hfplug.corpus.report.subject import PERCENTILES, Subject, usual_max_lengths
from hfplug.corpus.stats.stats import BREAKDOWNS, Stats

VERSION = 1
_TOKENS_LISTED = 20


def count_summary(subjects: list[Subject]) -> dict[str, Any]:
    return _combined([_totals(subject) for subject in subjects])


def stats_summary(subjects: list[Subject], max_lengths: Sequence[int]) -> dict[str, Any]:
    lengths = max_lengths or usual_max_lengths(subjects)
    summaries = []
    for subject in subjects:
        figures = _figures(subject.stats, lengths)
        for name in BREAKDOWNS:
            parts = getattr(subject.stats, name).items()
            figures[name] = [{"name": key, **_figures(part, lengths)} for key, part in parts]
        summaries.append(
            {**_totals(subject), **({"sample": figures} if subject.estimate else figures)}
        )
    return _combined(summaries)


def _combined(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """The first tokenizer's figures are at the top, so one script reads either kind."""
    others = {"tokenizers": summaries} if len(summaries) > 1 else {}
    return {"version": VERSION, **summaries[0], **others}


def _totals(subject: Subject) -> dict[str, Any]:
    stats, estimate = subject.stats, subject.estimate
    whole = estimate or stats
    totals = {
        "tokenizer": subject.name,
        "add_special_tokens": stats.add_special_tokens,
        "documents": whole.documents,
        "bytes": whole.bytes,
        "tokens": whole.tokens,
        "is_estimate": whole.is_estimate,
        "skipped": asdict(stats.skipped),
    }
    if estimate is None:
        return {**totals, "nulls": stats.nulls}
    return {**totals, "interval": estimate.interval, "confidence": estimate.confidence}


def _figures(stats: Stats, max_lengths: Sequence[int]) -> dict[str, Any]:
    names = (
        "documents bytes characters tokens bytes_per_token empty nulls min mean max "
        "vocab_size distinct_tokens coverage unknown_rate byte_fallback_rate"
    )
    return {
        **{name: getattr(stats, name) for name in names.split()},
        "percentiles": {str(p): stats.percentile(p) for p in PERCENTILES},
        "histogram": [one._asdict() for one in stats.histogram()],
        "longest": [document._asdict() for document in stats.longest],
        "truncation": [stats.truncation(length)._asdict() for length in max_lengths],
        "most_common": [token._asdict() for token in stats.most_common(_TOKENS_LISTED)],
    }
