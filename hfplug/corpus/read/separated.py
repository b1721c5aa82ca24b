"""Files that are read from start to end, and those among them that can be cut between records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import BATCH_BYTES
from hfplug.corpus.read.storage.files import as_utf8

_FIRST_SEARCH_BYTES = 1 << 9  # a server sends what is asked for, so the search starts small


class SequentialPart(FilePart):
    def _chunks(self, advance: Advance) -> Iterator[bytes]:
        """The bytes of the range as UTF-8, broken anywhere, without a byte order mark."""
        chunks = self.file.chunks(self.start, self.stop, BATCH_BYTES, advance)
        return chunks if self.start else as_utf8(chunks, self.options.encoding)

    def _glance(self) -> Iterator[bytes]:
        """The same from the start of the file, for a reader that needs little of it."""
        return as_utf8(self.file.chunks(glance=True), self.options.encoding)

    def _fault(self, line: int, cause: str, fix: str) -> Fault:
        """A fault on a line that is counted from the start of the range."""
        before = partial(self.file.count_lines, self.start)
        return Fault(self.name, cause, fix, line=line, lines_before=before)


class SeparatedPart(SequentialPart):
    """The range counts bytes, and begins and ends just after a separator."""

    @property
    def _separator(self) -> bytes:
        return b"\n"

    def split(self, target_bytes: int) -> list[Part]:
        separator = self._separator
        # Where a separator can overlap itself, only a reader from the start knows its matches.
        overlaps = any(separator.startswith(separator[i:]) for i in range(1, len(separator)))
        count = round(self.size / target_bytes)
        if count < 2 or overlaps or not (self.options.is_utf8 and self.file.can_seek()):
            return [self]
        end = self.start + self.size
        cuts = [self.start]
        with self.file.open_seekable() as stream:
            while cuts[-1] < end:
                cuts.append(self._next_record(stream, cuts[-1] + self.size // count, end))
        return [replace(self, start=a, stop=b, size=b - a) for a, b in pairwise(cuts)]

    def _next_record(self, stream: IO[bytes], at: int, end: int) -> int:
        pattern, size = separator_pattern(self._separator), _FIRST_SEARCH_BYTES
        while at < end:
            stream.seek(at)
            if found := pattern.search(stream.read(size + 2 * len(self._separator))):
                return min(at + found.end(), end)
            at, size = at + size, min(4 * size, BATCH_BYTES)
        return end


def line_blocks(chunks: Iterable[bytes], *, cr_ends_line: bool = True) -> Iterator[bytes]:
    """The chunks, broken anew after line ends."""
    held: list[bytes | memoryview] = []
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1 or (chunk.rfind(b"\r", 0, -1) + 1 if cr_ends_line else 0)
        if end:
            yield b"".join([*held, memoryview(chunk)[:end]])
            held.clear()
        held.append(chunk[end:])
    if any(held):
        yield b"".join(held)


def separator_pattern(separator: bytes) -> re.Pattern[bytes]:
    """A line end in a separator matches CRLF too."""
    return re.compile(rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", separator))))
