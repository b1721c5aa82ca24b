"""Tables as HTML, for a notebook and for the report."""

from collections.abc import Sequence
from html import escape

from hfplug.corpus.report.measurement import Measurement, measurements_of
from hfplug.corpus.report.tables import TextTable, headline, skipped_lines, tables_of
from hfplug.corpus.stats.estimate import AnyFigures

_MOST_ROWS = 20
STYLE = """
.hfplug .tables { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start }
.hfplug section { max-width: 100%; overflow-x: auto }
.hfplug h2 { font-size: 1.05em; margin: 1em 0 .3em }
.hfplug table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.hfplug th, .hfplug td { padding: .15em .6em; text-align: right; white-space: pre }
.hfplug th { border-bottom: 1px solid #8888; font-weight: 600 }
.hfplug tbody tr:nth-child(even) { background: #8881 }
.hfplug .text { text-align: left; unicode-bidi: plaintext }
"""


def render_fragment(figures: AnyFigures) -> str:
    results = measurements_of(figures)
    body = render_notes(results) + render_tables(tables_of(results, (), _MOST_ROWS))
    # The classes keep a notebook's MathJax away from tokens such as $$.
    return f'<div class="hfplug tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{body}</div>'


def render_notes(results: list[Measurement]) -> str:
    lines = [headline(results), *skipped_lines(results)]
    return f"<p>{'<br>'.join(escape(line) for line in lines)}</p>"


def render_tables(tables: Sequence[TextTable]) -> str:
    return f'<div class="tables">{"".join(map(_render_table, tables))}</div>'


def _render_table(table: TextTable) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = (' class="text"' * (index in table.text_columns) for index in range(len(cells)))
        shown = (f"<{tag}{k}>{escape(cell)}</{tag}>" for k, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(shown)}</tr>\n"

    body = "".join(row("td", cells) for cells in table.rows)
    return (
        f"<section><h2>{escape(table.title)}</h2><table><thead>{row('th', table.header)}</thead>"
        f"<tbody>{body}</tbody></table></section>\n"
    )
