"""How to read a source."""

import codecs
from dataclasses import dataclass

from hfplug.errors import SourceError

FORMATS = ("parquet", "arrow", "jsonl", "json", "csv", "tsv", "text")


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

    def __post_init__(self) -> None:
        if self.input_format not in (None, *FORMATS):
            raise SourceError(f"--input-format must be one of {', '.join(FORMATS)}.")
        if self.separator == "":
            raise SourceError("--separator is empty. Leave it out to read a file as one document.")
        if self.lines and self.separator:
            raise SourceError("Give --lines or --separator, not both.")
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise SourceError(f"--delimiter must be one character, not {self.delimiter!r}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise SourceError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def columns(self) -> list[str]:
        """The text column, then the group column if there is one."""
        return [self.column] if self.group_by is None else [self.column, self.group_by]
