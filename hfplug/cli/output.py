"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from hfplug.corpus.display import visible


def note(message: str) -> None:
    """Tell the user something. Control characters from their data show as text."""
    lines = map(visible, f"hfplug: {message}".split("\n"))
    print(*lines, sep="\n", file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_fields(fields: Iterable[tuple[str, int | str]]) -> None:
    """Print labelled values, one to a line."""
    rows = [(k, f"{v:,}" if isinstance(v, int) else visible(v)) for k, v in fields]
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        print(f"{label:<{width}}  {value}")
