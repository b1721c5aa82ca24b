"""One HTML page that needs no other file, no network and no script."""

from collections.abc import Sequence
from html import escape

from hfplug.corpus.display import visible
from hfplug.corpus.report.html import STYLE, render_notes, render_tables
from hfplug.corpus.report.measurement import Measurement, measurements_of
from hfplug.corpus.report.plots import plots_of
from hfplug.corpus.report.tables import tables_of
from hfplug.corpus.stats.estimate import AnyFigures

_MOST_ROWS = 200
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Token statistics</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1c2024; background: white;
       max-width: 72em; margin: 1.5em auto; padding: 0 1.5em }}
h1 {{ font-size: 1.6em; margin: 0 0 .5em }}
.cards {{ display: flex; flex-wrap: wrap; gap: .8em }}
.cards div {{ background: #f1f4f8; border-radius: 8px; padding: .6em 1.2em;
             overflow-wrap: anywhere }}
.cards b {{ display: block; font-size: 1.45em }}
.plots {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28em, 100%), 1fr));
         gap: 0 2em }}
.plots svg {{ width: 100%; height: auto }}
{style}</style>
<body class="hfplug">
<h1>Token statistics</h1>
<div class="cards">{cards}</div>
{notes}
<div class="plots">{plots}</div>
{tables}
</body>
</html>
"""


def render_page(figures: AnyFigures, max_lengths: Sequence[int]) -> str:
    results = measurements_of(figures)
    of_sample = ", in the sample" * bool(results[0].estimate)
    plots = plots_of(results, max_lengths).items()
    return _PAGE.format(
        style=STYLE,
        cards="".join(
            f"<div><b>{n}</b>{escape(visible(what))}</div>" for n, what in _cards(results)
        ),
        notes=render_notes(results),
        plots="".join(f"<section><h2>{name}{of_sample}</h2>{svg}</section>" for name, svg in plots),
        tables=render_tables(tables_of(results, max_lengths, _MOST_ROWS)),
    )


def _cards(results: list[Measurement]) -> list[tuple[str, str]]:
    first = results[0].estimate or results[0].figures
    cards = [(f"{first.documents:,}", "documents"), (f"{first.bytes:,}", "bytes")]
    for result in results:
        kind = "tokens (estimate)" if result.estimate else "tokens"
        cards.append((f"{(result.estimate or result.figures).tokens:,}", f"{kind}, {result.name}"))
    return cards
