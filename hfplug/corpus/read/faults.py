"""Something in a source that cannot be read, and where it is."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import pyarrow as pa

from hfplug.corpus.read.storage.urls import redact_url
from hfplug.errors import SourceError

ENCODING_FIX = "Name the file's encoding with `encoding=`, such as cp1252 or utf-16"
READ_ERRORS = (OSError, EOFError, UnicodeError, pa.ArrowException)

T = TypeVar("T")


@dataclass(frozen=True)
class Fault:
    """A bad record. `str(fault)` may be stored. Lines count from 1, as in editors, and rows from 0.

    A reader that starts mid-file does not know its line number. Finding it means reading all
    that comes before, so `lines_before` is called only for a message that is really shown.
    """

    cause: str
    fix: str = ""
    ends_file: bool = False  # nothing after it can be read
    name: str = ""
    line: int | None = None
    row: int | None = None
    lines_before: Callable[[], int] = int

    def __str__(self) -> str:
        return self._described(redact_url(self.name))

    def error(self, *, skipping_helps: bool = False) -> SourceError:
        advice = [self.fix, "`skip_bad=True` goes on without it" * skipping_helps]
        return SourceError(". ".join(filter(None, [self._described(self.name), *advice])) + ".")

    def _described(self, place: str) -> str:
        if self.line is not None:
            place += f", line {self.lines_before() + self.line}"
        elif self.row is not None:
            place += f", row {self.row}"
        return f"{place}: {self.cause}" + (", so the rest of it is unread" * self.ends_file)


NOT_UTF8 = Fault("the bytes are not UTF-8", ENCODING_FIX)


@dataclass(frozen=True)
class Places:
    """Where some records stand in their source: in rows, or with `lines_before` on lines."""

    name: str
    lines_before: Callable[[], int] | None = None
    numbers: Sequence[int] = ()

    def at(self, numbers: Sequence[int]) -> "Places":
        return replace(self, numbers=numbers)

    def __getitem__(self, span: slice) -> "Places":
        return self.at(self.numbers[span])

    def locate(self, fault: Fault, index: int = 0) -> Fault:
        number = self.numbers[index]
        if self.lines_before is None:
            return replace(fault, name=self.name, row=number)
        return replace(fault, name=self.name, line=number, lines_before=self.lines_before)


def damage(name: str, error: Exception) -> Fault:
    """The fault for an error that ends the reading of a file.

    A failure of the disk or the mount says nothing about the file, so it is raised.
    """
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        raise SourceError(f"{name} cannot be read: {error.strerror}.") from None
    if isinstance(error, UnicodeError):
        cause = f"the bytes are not {getattr(error, 'encoding', 'in that encoding')}"
        return Fault(cause, ENCODING_FIX, ends_file=True, name=name)
    detail = " ".join(str(error).split()).rstrip(".")
    cause = f"the file is cut off or damaged ({detail})"
    return Fault(cause, "Copy it again, or check `input_format=`", ends_file=True, name=name)


def until_damage(name: str, items: Iterable[T]) -> Iterator[T | Fault]:
    """The items that can be read of a file, then the fault that ended it, if any."""
    try:
        yield from items
    except READ_ERRORS as error:
        yield damage(name, error)
