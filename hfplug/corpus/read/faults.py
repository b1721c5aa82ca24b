"""Something in a source that cannot be read, and where it is."""

import errno
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from hfplug.errors import SourceError

ENCODING_FIX = "Name the file's encoding with `encoding=`, such as cp1252 or utf-16"
READ_ERRORS = (OSError, EOFError, UnicodeError, pa.ArrowException)

T = TypeVar("T")


class Flaw(NamedTuple):
    """What is wrong with a value whose place is not known yet."""

    cause: str
    fix: str = ""


NOT_UTF8 = Flaw("the bytes are not UTF-8", ENCODING_FIX)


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

    def error(self, *, skipping_helps: bool = False) -> SourceError:
        advice = [self.fix, "`skip_bad=True` goes on without it" * skipping_helps]
        return SourceError(". ".join(filter(None, [str(self), *advice])) + ".")


Locate = Callable[[int, str, str], Fault]  # from a position, a cause and a fix


def by_row(name: str) -> Locate:
    return lambda row, cause, fix: Fault(name, cause, fix, row=row)


def damage(name: str, error: Exception) -> Fault:
    """The fault for an error that ends the reading of a file.

    A failure of the disk or the mount says nothing about the file, so it is raised.
    """
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        raise SourceError(f"{name} cannot be read: {error.strerror}.") from None
    if isinstance(error, UnicodeError):
        cause = f"the bytes are not {getattr(error, 'encoding', 'in that encoding')}"
        return Fault(name, cause, ENCODING_FIX, ends_file=True)
    detail = " ".join(str(error).split()).rstrip(".")
    cause = f"the file is cut off or damaged ({detail})"
    return Fault(name, cause, "Copy it again, or check `input_format=`", ends_file=True)


def until_damage(name: str, items: Iterable[T]) -> Iterator[T | Fault]:
    """The items that can be read of a file, then the fault that ended it, if any."""
    try:
        yield from items
    except READ_ERRORS as error:
        yield damage(name, error)
