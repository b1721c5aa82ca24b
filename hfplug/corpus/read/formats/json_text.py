"""Walk a JSON text that need not fit in memory.

Python's own parser reads each value, so NaN, long integers and lone surrogates mean what they do
in JSON Lines. ijson refuses the first two, and rewrites the last.
"""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from hfplug.corpus.read.faults import NOT_UTF8, READ_ERRORS, Fault

MAX_DEPTH = 256
TOO_DEEP = Fault(f"the JSON is nested more than {MAX_DEPTH} levels deep", "Flatten the record")

_DECODER = json.JSONDecoder()
_CONTAINERS = (dict, list)
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
# An error this near the end of the text in hand may only mean that more follows.
_LONGEST_TOKEN = 16


class BadJsonError(Exception):
    """Nothing can be read after it. Its argument is the `Fault`."""


def invalid(detail: object, fix: str = "Mend it, or check `encoding=`") -> Fault:
    return Fault(f"this is not valid JSON ({detail})", fix)


def within_depth(value: Any, characters: int) -> Any:
    """A value that took so many characters to spell, or the fault that it is too deep."""
    if characters <= 2 * MAX_DEPTH or not isinstance(value, _CONTAINERS):
        return value
    level = [value]
    for _ in range(MAX_DEPTH):
        below = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [v for values in below for v in values if isinstance(v, _CONTAINERS)]):
            return value
    return TOO_DEEP


class JsonReader:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._utf8 = codecs.getincrementaldecoder("utf-8")()
        self._text, self._at = "", 0
        self.last_length = 0  # the characters of the last value that was read
        self._damage: Exception | None = None  # raised once the text before it is used up

    def _read_more(self) -> bool:
        """Double the unread text, so that parsing a long value again and again stays linear."""
        if self._damage:
            raise self._damage
        pieces, size = [self._text[self._at :]], 0
        try:
            while size <= len(pieces[0]) and (chunk := next(self._chunks, None)) is not None:
                pieces.append(self._decoded(chunk))
                size += len(chunk)
        except READ_ERRORS as error:
            self._damage = error
        self._text, self._at = "".join(pieces), 0
        return bool(size or self._damage)

    def _decoded(self, chunk: bytes) -> str:
        try:
            return self._utf8.decode(chunk)
        except UnicodeDecodeError:
            self._utf8.errors = "surrogateescape"  # so that only the value with those bytes is bad
            return self._utf8.decode(chunk)

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        """The next value, or a `Fault` if it is bad but the text can be read on after it."""
        if not self._text.startswith("{", self._at):
            self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos + _LONGEST_TOKEN > len(self._text)
                if (near_end or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                raise BadJsonError(invalid(error.msg.removesuffix(" starting at"))) from None
            except RecursionError:
                raise BadJsonError(TOO_DEEP) from None
            except ValueError as error:  # a number of thousands of digits
                raise BadJsonError(invalid(error)) from None
            length = end - self._at
            may_go_on = end + _LONGEST_TOKEN > len(self._text) and isinstance(value, int | float)
            if not (may_go_on and self._read_more()):
                break
        start, self._at = self._at, self._at + length
        self.last_length = length
        if self._utf8.errors != "strict" and _BAD_BYTE.search(self._text, start, self._at):
            return NOT_UTF8
        return within_depth(value, length)

    def members(self) -> Iterator[str | None]:
        """Enter a list or an object. Yields each key, and the caller then reads its value."""
        closer = "]" if self._take("[{") == "[" else "}"
        if self.peek() == closer:
            self._take(closer)
            return
        while True:
            key = None
            if closer == "}":
                if self.peek() != '"':
                    self._take('"')
                key = str(self.value())
                self._take(":")
            yield key
            if self._take("," + closer) == closer:
                return

    def values(self) -> Iterator[Any]:
        """The values of a list or an object."""
        for key in self.members():
            yield self.value()
            while key is None and (comma := _COMMA.match(self._text, self._at)):  # a short cut
                self._at = comma.end()
                yield self.value()

    def skip(self) -> None:
        """Pass a value, and hold only one member of it at a time."""
        deque(self.values() if self.peek() in ("[", "{") else [self.value()], maxlen=0)

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise BadJsonError(invalid(f"Expecting {' or '.join(map(repr, expected))}"))
        self._at += 1
        return found
