"""How to read a source."""

import codecs
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from hfplug.errors import SourceError


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a keyword in Python and a flag of the same name on the command line."""

    column: str = "text"
    group_by: str | None = None
    input_format: str | None = None
    lines: bool = False
    separator: str | None = None
    delimiter: str | None = None
    no_quotes: bool = False
    field: str | None = None
    encoding: str = "utf-8"
    split: str | None = None
    subset: str | None = None
    skip_bad: bool = False
    allow_dropped: bool = False
    split_turns: bool = False

    @classmethod
    def given_to(cls, function: Callable[..., Any], keywords: dict[str, Any]) -> "ReadOptions":
        """The options in a public function's `**keywords`. An unknown one is its caller's error."""
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                own = inspect.signature(function).parameters.values()
                names = [each.name for each in own if each.kind != each.VAR_KEYWORD]
                close = get_close_matches(name, names + known, 1)
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}. "
                    + (f"Did you mean {close[0]!r}? " if close else "")
                    + f"The options for reading a source are {', '.join(known)}."
                )
        return cls(**keywords)

    def __post_init__(self) -> None:
        if self.separator == "":
            raise SourceError("`separator=` is empty. Leave it out to read a file as one document.")
        if self.lines and self.separator:
            raise SourceError("Give `lines=True` or `separator=`, not both.")
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise SourceError(f"`delimiter=` must be one character, not {self.delimiter!r}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise SourceError(
                f"`encoding={self.encoding!r}` is unknown. Try utf-8, utf-16 or cp1252."
            ) from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
