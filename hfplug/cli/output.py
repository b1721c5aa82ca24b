"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Container, Iterable
from typing import Any

from hfplug.corpus.display import visible

_KEYWORD = re.compile(r"`(\w+)=([^`]*)`|(?<=pass )(\w+)=(True|False)\b")
_OTHER_NAMES = {"add_special_tokens": "special_tokens", "return_labels": "labels"}


def with_flags(message: str, arguments: Container[str]) -> str:
    """A library message names an option as `skip_bad=True`. Here that is --skip-bad.

    Only the command's own `arguments` are rewritten, so that quoted data stays as it is.
    """

    def flag(found: re.Match[str]) -> str:
        keyword, value = (group for group in found.groups() if group is not None)
        if (keyword, value) == ("progress", "False"):
            return "--quiet"
        keyword = "tokenizer" if keyword == "tok" else keyword
        if keyword not in arguments:
            return found[0]
        name = _OTHER_NAMES.get(keyword, keyword).replace("_", "-")
        if value in ("", "True", "False", "..."):
            return f"--no-{name}" if value == "False" else f"--{name}"
        return f"--{name} " + value.strip("'\"")

    return _KEYWORD.sub(flag, message)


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
