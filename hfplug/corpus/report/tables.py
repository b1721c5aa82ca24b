"""Statistics as tables of plain text, which the terminal and the page both show."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from hfplug.corpus.display import visible
from hfplug.corpus.report.measurement import PERCENTILES, Measurement, usual_max_lengths
from hfplug.corpus.stats.figures import Figures, ratio

_BAR_WIDTH = 30
_LONGEST_SHOWN = 5


@dataclass(frozen=True)
class TextTable:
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


def _with_share(count: int | None, whole: int | None) -> str:
    return "unknown" if count is None else f"{count:,} ({percent(ratio(count, whole or 0))})"


def _has_chats(results: list[Measurement]) -> bool:
    return any(result.figures.assistant.chats for result in results)


def group_name(key: str | None) -> str:
    return "(null)" if key is None else visible(key) or "(empty)"


def headline(results: list[Measurement]) -> str:
    stats, estimate = results[0].figures, results[0].estimate
    line = f"Special tokens are {'included' if stats.add_special_tokens else 'not included'}."
    if estimate:
        line += (
            f" The total is an estimate. All other tables describe the sample: "
            f"{stats.documents:,} of {estimate.documents:,} documents."
        )
    return line


def skipped_lines(results: list[Measurement]) -> list[str]:
    distinct = dict.fromkeys(r.figures.skipped for r in results if r.figures.skipped)
    return [visible(line) for skipped in distinct for line in str(skipped).split("\n")]


def tables_of(
    results: list[Measurement], max_lengths: Sequence[int], most_rows: int
) -> list[TextTable]:
    totals = _TOTALS | (_ASSISTANT if _has_chats(results) else {})
    if (figures := results[0].figures).is_from_ids:
        unknown = _OF_TEXTS + (() if figures.bytes else ("bytes", "bytes per token"))
        totals = {name: show for name, show in totals.items() if name not in unknown}
    tables = [_estimate(results)] if results[0].estimate else []
    tables.append(_side_by_side("Sample" if tables else "Totals", results, totals))
    if results[0].figures.documents:
        tables += [
            _side_by_side("Tokens per document", results, _LENGTHS),
            _histogram(results),
            _truncation(results, max_lengths or usual_max_lengths(results)),
            _side_by_side("Vocabulary", results, _VOCABULARY),
            _most_common(results),
            _longest(results),
        ]
        if len(results) > 1 and results[0].figures.by_group:
            tables.append(_grid(results, most_rows))
        stats = results[0].figures
        sources = ["source"] * (stats.by_source.keys() != stats.by_file.keys())
        for name in ("group", *sources, "file", "size"):
            if len(getattr(stats, f"by_{name}")) > (name != "group"):
                tables.append(_breakdown(results, name, most_rows))
    return tables


def source_table(stats: Figures, most_rows: int) -> TextTable:
    """The totals of each source, in the order in which they were named."""
    parts = stats.by_source
    shown = set(largest_keys(parts, most_rows))
    rows = [
        [visible(key), number(s.documents), number(s.bytes), _with_share(s.tokens, stats.tokens)]
        for key, s in parts.items()
        if key in shown
    ]
    header = ["source", "documents", "bytes", "tokens"]
    return TextTable(f"By source{_share_shown(parts, most_rows)}", header, rows)


def _estimate(results: list[Measurement]) -> TextTable:
    estimates = [result.estimate for result in results if result.estimate]
    rows = [
        ["documents", *(number(one.documents) for one in estimates)],
        ["bytes", *(number(one.bytes) for one in estimates)],
        ["tokens (estimate)", *(number(one.tokens) for one in estimates)],
        ["95% interval", *(" to ".join(map(number, one.interval)) for one in estimates)],
    ]
    return TextTable("Estimate", ["", *(visible(r.name) for r in results)], rows)


Formatters = dict[str, Callable[[Figures], str]]

_TOTALS: Formatters = {
    "documents": lambda s: number(s.documents),
    "bytes": lambda s: number(s.bytes),
    "characters": lambda s: number(s.characters),
    "tokens": lambda s: number(s.tokens),
    "bytes per token": lambda s: f"{s.bytes_per_token:.3f}",
    "empty rows": lambda s: number(s.empty),
    "null rows": lambda s: number(s.nulls),
}
_OF_TEXTS = ("characters", "empty rows", "null rows")
_ASSISTANT: Formatters = {
    "assistant tokens": lambda s: _with_share(s.assistant_tokens, s.tokens),
    "chats with no mask": lambda s: number(s.unmasked_chats),
}
_LENGTHS: Formatters = {
    "minimum": lambda s: number(s.min),
    **{f"p{p}": lambda s, p=p: number(s.percentile(p)) for p in PERCENTILES},
    "maximum": lambda s: number(s.max),
    "mean": lambda s: number(s.mean),
}
_VOCABULARY: Formatters = {
    "size": lambda s: number(s.vocab_size),
    "tokens used": lambda s: number(s.distinct_tokens),
    "tokens unused": lambda s: number(s.vocab_size - s.distinct_tokens),
    "coverage": lambda s: percent(s.coverage),
    "unknown rate": lambda s: percent(s.unknown_rate),
    "byte-fallback rate": lambda s: percent(s.byte_fallback_rate),
}


def _side_by_side(title: str, results: list[Measurement], figures: Formatters) -> TextTable:
    rows = [[label, *(show(r.figures) for r in results)] for label, show in figures.items()]
    return TextTable(title, ["", *(visible(r.name) for r in results)], rows)


def _stacked(
    title: str,
    header: list[str],
    rows: Sequence[tuple[Measurement, list[str]]],
    results: list[Measurement],
    text_columns: tuple[int, ...] = (0,),
) -> TextTable:
    """A table whose rows name their tokenizer, if there are several."""
    if len(results) == 1:
        return TextTable(title, header, [row for _, row in rows], text_columns)
    named = [[*row, visible(result.name)] for result, row in rows]
    return TextTable(title, [*header, "tokenizer"], named, (*text_columns, len(header)))


def _histogram(results: list[Measurement]) -> TextTable:
    bins = [one for result in results for one in result.figures.histogram()]
    powers = range(min(b.low for b in bins).bit_length(), max(b.low for b in bins).bit_length() + 2)
    columns = [r.figures.histogram([(1 << power) // 2 for power in powers]) for r in results]
    rows = [
        [f"{row[0].low:,}-{row[0].high:,}", *(number(one.documents) for one in row)]
        for row in zip(*columns, strict=True)
    ]
    if len(results) > 1:
        return TextTable(
            "Documents by length", ["tokens", *(visible(r.name) for r in results)], rows
        )
    tallest = max(one.documents for one in columns[0])
    for row, one in zip(rows, columns[0], strict=True):
        row.append("█" * round(_BAR_WIDTH * one.documents / tallest))
    return TextTable("Documents by length", ["tokens", "documents", ""], rows, (0, 2))


def _truncation(results: list[Measurement], max_lengths: Sequence[int]) -> TextTable:
    def row(stats: Figures, length: int) -> list[str]:
        _, cut, lost, padding = stats.truncation(length)
        cells = [number(length), _with_share(cut, stats.documents), _with_share(lost, stats.tokens)]
        if _has_chats(results):
            cells.append(_with_share(stats.assistant_tokens_lost(length), stats.assistant_tokens))
        return [*cells, _with_share(padding, length * stats.documents)]

    assistant = ["assistant tokens lost"] * _has_chats(results)
    header = ["max_length", "documents cut", "tokens lost", *assistant, "padding"]
    rows = [(r, row(r.figures, length)) for length in max_lengths for r in results]
    return _stacked("Truncation and padding", header, rows, results, ())


def _most_common(results: list[Measurement]) -> TextTable:
    def row(stats: Figures, token_id: int, count: int) -> list[str]:
        text = f'"{visible(stats.vocabulary.text(token_id))}"'
        return [text, str(token_id), number(count), percent(count / stats.tokens)]

    shown = 10 if len(results) == 1 else 5
    rows = [(r, row(r.figures, i, n)) for r in results for i, _, n in r.figures.most_common(shown)]
    return _stacked("Most common tokens", ["token", "id", "count", "share"], rows, results)


def _longest(results: list[Measurement]) -> TextTable:
    rows = [
        (result, [visible(document.file), number(document.row), number(document.tokens)])
        for result in results
        for document in result.figures.longest[:_LONGEST_SHOWN]
    ]
    return _stacked("Longest documents", ["file", "row", "tokens"], rows, results)


def largest_keys(parts: dict[Any, Figures], count: int) -> list[Any]:
    return sorted(parts, key=lambda key: (-(parts[key].bytes or parts[key].tokens), str(key)))[
        :count
    ]


def _grid(results: list[Measurement], most_rows: int) -> TextTable:
    """Few tokens are no gain where many are unknown, so the two figures stand together."""

    def cell(stats: Figures) -> str:
        return f"{stats.bytes_per_token:.2f} ({percent(stats.unknown_rate)})"

    groups = results[0].figures.by_group
    rows = [
        [group_name(key), *(cell(r.figures.by_group.get(key, Figures())) for r in results)]
        for key in largest_keys(groups, most_rows)
    ]
    title = "Bytes per token (unknown rate), by group and tokenizer" + _share_shown(
        groups, most_rows
    )
    return TextTable(title, ["group", *(visible(r.name) for r in results)], rows)


def _share_shown(parts: Sized, most_rows: int) -> str:
    return f" (the largest {most_rows} of {len(parts):,})" if len(parts) > most_rows else ""


def _breakdown(results: list[Measurement], name: str, most_rows: int) -> TextTable:
    def row(key: str | None, stats: Figures) -> list[str]:
        counts = (stats.documents, stats.tokens, stats.percentile(50), stats.percentile(99))
        rate = f"{stats.bytes_per_token:.2f}" if stats.bytes or not stats.is_from_ids else "unknown"
        return [group_name(key), *map(number, counts), rate]

    parts = getattr(results[0].figures, f"by_{name}")
    keys = list(parts) if name == "size" else largest_keys(parts, most_rows)
    rows = [
        (result, row(key, getattr(result.figures, f"by_{name}").get(key, Figures())))
        for key in keys
        for result in results
    ]
    header = [name, "documents", "tokens", "p50", "p99", "bytes/token"]
    return _stacked(f"By {name}{_share_shown(parts, most_rows)}", header, rows, results)
