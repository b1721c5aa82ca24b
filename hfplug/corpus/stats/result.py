"""What all results of `hfplug.stats` can do: be saved, and be shown."""

import os
from numbers import Real
from pathlib import Path


class Result:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything as versioned JSON, which `hfplug.load_stats` reads."""
        from hfplug.corpus.stats.storage import to_json

        Path(path).expanduser().write_text(to_json(self), "utf-8")

    def report(self, path: str | os.PathLike[str], max_length: int | None = None) -> None:
        """Write one self-contained HTML page with tables and plots.

        `max_length` is marked in a plot, and its cost is shown in place of the usual lengths'.
        """
        from hfplug.corpus.report.report import render_report

        if not isinstance(max_length, Real | None):
            raise TypeError(f"max_length is one number of tokens, such as 512, not {max_length!r}.")
        Path(path).expanduser().write_text(
            render_report(self, [max_length] if max_length else []), "utf-8"
        )

    def __repr__(self) -> str:
        from hfplug.corpus.report.terminal import render_text

        return render_text(self)

    def _repr_html_(self) -> str:
        from hfplug.corpus.report.html import render_fragment

        return render_fragment(self)
