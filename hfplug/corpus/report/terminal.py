"""Tables for a terminal."""

import io
from collections.abc import Sequence

import rich.box
import rich.table
from rich.console import Console

from hfplug.corpus.report.measurement import measurements_of
from hfplug.corpus.report.tables import TextTable, headline, skipped_lines, source_table, tables_of
from hfplug.corpus.stats.estimate import AnyFigures
from hfplug.corpus.stats.figures import Figures

_MOST_ROWS = 20
_UNWRAPPED = 10_000  # columns, for output that no terminal shows


def print_result(
    figures: AnyFigures, max_lengths: Sequence[int], file: io.StringIO | None = None
) -> None:
    console, results = _console(file), measurements_of(figures)
    console.print(headline(results))
    for table in tables_of(results, max_lengths, _MOST_ROWS):
        _print_table(console, table)


def print_sources(figures: Figures) -> None:
    _print_table(_console(None), source_table(figures, _MOST_ROWS))


def _console(file: io.StringIO | None) -> Console:
    # Markup and emoji codes are off, so that a token such as [bold] stays text.
    console = Console(file=file, markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    return console


def _print_table(console: Console, table: TextTable) -> None:
    console.print(f"\n{table.title}", style="bold")
    console.print(_rich_table(table, console.options.ascii_only))


def render_text(figures: AnyFigures) -> str:
    text = io.StringIO()
    print_result(figures, (), text)
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    if skipped := skipped_lines(measurements_of(figures)):
        lines += ["", *skipped]
    return "\n".join(lines)


def _rich_table(table: TextTable, ascii_only: bool) -> rich.table.Table:
    box = None if ascii_only else rich.box.SIMPLE_HEAD
    shown = rich.table.Table(box=box, show_edge=False, header_style="dim", padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.header):
        is_text = index in table.text_columns
        shown.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        bars = (cell if cell.strip("█") else "#" * len(cell) for cell in row)
        shown.add_row(*(bars if ascii_only else row))
    return shown
