"""Something in a source that cannot be read, and where it is."""

from collections.abc import Callable
from dataclasses import dataclass

from hfplug.errors import SourceError

ENCODING_FIX = "Name the file's encoding with --encoding, such as cp1252 or utf-16"


@dataclass(frozen=True)
class Fault:
    """`str(fault)` is its message. Lines count from 1, as in editors, and rows from 0.

    A reader that starts mid-file does not know its line number. Finding it means reading all
    that comes before, so `lines_before` is called only for a message that is really shown.
    """

    name: str
    cause: str
    fix: str = ""
    line: int | None = None
    row: int | None = None
    lines_before: Callable[[], int] = int
    ends_file: bool = False  # nothing after it can be read

    def __str__(self) -> str:
        place = self.name
        if self.line is not None:
            place += f", line {self.lines_before() + self.line}"
        elif self.row is not None:
            place += f", row {self.row}"
        return f"{place}: {self.cause}" + (", so the rest of it is unread" * self.ends_file)

    def error(self) -> SourceError:
        skip = "--skip-bad goes on without it."
        return SourceError(f"{self}. {self.fix}; {skip}" if self.fix else f"{self}. {skip}")
