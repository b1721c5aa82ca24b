"""Statistics as tables of plain text, which the terminal and the page both show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hfplug.corpus.display import visible
from hfplug.corpus.report.subject import PERCENTILES, Subject, usual_max_lengths
from hfplug.corpus.stats.stats import Stats, ratio

_BAR_WIDTH = 30
_LONGEST_SHOWN = 5


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold numbers


def number(value: float) -> str:
    return f"{value:,.0f}" if round(value, 1) == round(value) or value >= 1000 else f"{value:.1f}"


def percent(share: float) -> str:
    """A rare thing never shows as 0%, nor a near miss as 100%."""
    if 0 < share < 0.001:
        return f"{share:.3%}" if share >= 0.00001 else "<0.001%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def group_name(key: str | None) -> str:
    return "(null)" if key is None else visible(key) or "(empty)"


def headline(subjects: list[Subject]) -> str:
    stats, estimate = subjects[0].stats, subjects[0].estimate
    line = f"Special tokens are {'included' if stats.add_special_tokens else 'not included'}."
    if estimate:
        line += (
            f" The total is an estimate. All other tables describe the sample: "
            f"{stats.documents:,} of {estimate.documents:,} documents."
        )
    return line


def tables_of(subjects: list[Subject], max_lengths: Sequence[int], most_rows: int) -> list[Table]:
    tables = [_estimate(subjects)] if subjects[0].estimate else []
    tables.append(_side_by_side("Sample" if tables else "Totals", subjects, _TOTALS))
    if subjects[0].stats.documents:
        tables += [
            _side_by_side("Tokens per document", subjects, _LENGTHS),
            _histogram(subjects),
            _truncation(subjects, max_lengths or usual_max_lengths(subjects)),
            _side_by_side("Vocabulary", subjects, _VOCABULARY),
            _most_common(subjects),
            _longest(subjects),
        ]
        for name in ("group", "file", "size"):
            if len(getattr(subjects[0].stats, f"by_{name}")) > (name != "group"):
                tables.append(_breakdown(subjects, name, most_rows))
    return tables


def _estimate(subjects: list[Subject]) -> Table:
    estimates = [subject.estimate for subject in subjects if subject.estimate]
    rows = [
        ["documents", *(number(one.documents) for one in estimates)],
        ["bytes", *(number(one.bytes) for one in estimates)],
        ["tokens (estimate)", *(number(one.tokens) for one in estimates)],
        ["95% interval", *(" to ".join(map(number, one.interval)) for one in estimates)],
    ]
    return Table("Estimate", ["", *(visible(subject.name) for subject in subjects)], rows)


Figures = dict[str, Callable[[Stats], str]]

_TOTALS: Figures = {
    "documents": lambda s: number(s.documents),
    "bytes": lambda s: number(s.bytes),
    "characters": lambda s: number(s.characters),
    "tokens": lambda s: number(s.tokens),
    "bytes per token": lambda s: f"{s.bytes_per_token:.3f}",
    "empty rows": lambda s: number(s.empty),
    "null rows": lambda s: number(s.nulls),
}
_LENGTHS: Figures = {
    "minimum": lambda s: number(s.min),
    **{f"p{p}": lambda s, p=p: number(s.percentile(p)) for p in PERCENTILES},
    "maximum": lambda s: number(s.max),
    "mean": lambda s: number(s.mean),
}
_VOCABULARY: Figures = {
    "size": lambda s: number(s.vocab_size),
    "tokens used": lambda s: number(s.distinct_tokens),
    "tokens unused": lambda s: number(s.vocab_size - s.distinct_tokens),
    "coverage": lambda s: percent(s.coverage),
    "unknown rate": lambda s: percent(s.unknown_rate),
    "byte-fallback rate": lambda s: percent(s.byte_fallback_rate),
}


def _side_by_side(title: str, subjects: list[Subject], figures: Figures) -> Table:
    rows = [[label, *(show(s.stats) for s in subjects)] for label, show in figures.items()]
    return Table(title, ["", *(visible(subject.name) for subject in subjects)], rows)


def _stacked(
    title: str,
    header: list[str],
    rows: Sequence[tuple[Subject, list[str]]],
    subjects: list[Subject],
    text_columns: tuple[int, ...] = (0,),
) -> Table:
    """A table whose rows name their tokenizer, if there are several."""
    if len(subjects) == 1:
        return Table(title, header, [row for _, row in rows], text_columns)
    named = [[*row, visible(subject.name)] for subject, row in rows]
    return Table(title, [*header, "tokenizer"], named, (*text_columns, len(header)))


def _histogram(subjects: list[Subject]) -> Table:
    bins = [one for subject in subjects for one in subject.stats.histogram()]
    powers = range(min(b.low for b in bins).bit_length(), max(b.low for b in bins).bit_length() + 2)
    columns = [s.stats.histogram([(1 << power) // 2 for power in powers]) for s in subjects]
    rows = [
        [f"{row[0].low:,}-{row[0].high:,}", *(number(one.documents) for one in row)]
        for row in zip(*columns, strict=True)
    ]
    if len(subjects) > 1:
        return Table("Documents by length", ["tokens", *(visible(s.name) for s in subjects)], rows)
    tallest = max(one.documents for one in columns[0])
    for row, one in zip(rows, columns[0], strict=True):
        row.append("█" * round(_BAR_WIDTH * one.documents / tallest))
    return Table("Documents by length", ["tokens", "documents", ""], rows, (0, 2))


def _truncation(subjects: list[Subject], max_lengths: Sequence[int]) -> Table:
    def row(stats: Stats, length: int) -> list[str]:
        _, cut, lost, padding = stats.truncation(length)
        shares = ((cut, stats.documents), (lost, stats.tokens), (padding, length * stats.documents))
        return [number(length), *(f"{n:,} ({percent(ratio(n, whole))})" for n, whole in shares)]

    header = ["max_length", "documents cut", "tokens lost", "padding"]
    rows = [(s, row(s.stats, length)) for length in max_lengths for s in subjects]
    return _stacked("Truncation and padding", header, rows, subjects, ())


def _most_common(subjects: list[Subject]) -> Table:
    def row(stats: Stats, token_id: int, count: int) -> list[str]:
        text = f'"{visible(stats.vocabulary.text(token_id))}"'
        return [text, str(token_id), number(count), percent(count / stats.tokens)]

    shown = 10 if len(subjects) == 1 else 5
    rows = [(s, row(s.stats, i, n)) for s in subjects for i, _, n in s.stats.most_common(shown)]
    return _stacked("Most common tokens", ["token", "id", "count", "share"], rows, subjects)


def _longest(subjects: list[Subject]) -> Table:
    rows = [
        (subject, [visible(document.file), number(document.row), number(document.tokens)])
        for subject in subjects
        for document in subject.stats.longest[:_LONGEST_SHOWN]
    ]
    return _stacked("Longest documents", ["file", "row", "tokens"], rows, subjects)


def largest_keys(parts: dict[Any, Stats], count: int) -> list[Any]:
    return sorted(parts, key=lambda key: (-parts[key].bytes, str(key)))[:count]


def _breakdown(subjects: list[Subject], name: str, most_rows: int) -> Table:
    def row(key: str | None, stats: Stats) -> list[str]:
        counts = (stats.documents, stats.tokens, stats.percentile(50), stats.percentile(99))
        return [group_name(key), *map(number, counts), f"{stats.bytes_per_token:.2f}"]

    parts = getattr(subjects[0].stats, f"by_{name}")
    keys = list(parts) if name == "size" else largest_keys(parts, most_rows)
    rows = [
        (subject, row(key, getattr(subject.stats, f"by_{name}").get(key, Stats())))
        for key in keys
        for subject in subjects
    ]
    title = f"By {name}" + f" (the largest {len(keys)} of {len(parts):,})" * (
        len(keys) < len(parts)
    )
    header = [name, "documents", "tokens", "p50", "p99", "bytes/token"]
    return _stacked(title, header, rows, subjects)
