"""Files of records with a separator between them, read in blocks of whole records."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO

from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.files import FilePart
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import BATCH_BYTES

_SEARCH_BYTES = 1 << 16


class SeparatedPart(FilePart):
    """The range counts bytes, and begins and ends just after a separator."""

    @property
    def _separator(self) -> bytes:
        return b"\n"

    def split(self, target_bytes: int) -> list[Part]:
        separator = self._separator
        # Where a separator can overlap itself, only a reader from the start knows its matches.
        overlaps = any(separator.startswith(separator[i:]) for i in range(1, len(separator)))
        count = round(self.size / target_bytes)
        if count < 2 or overlaps or not (self.file.seekable and self.options.is_utf8):
            return [self]
        end = self.start + self.size
        cuts = [self.start]
        with self.file.open() as stream:
            while cuts[-1] < end:
                cuts.append(self._next_record(stream, cuts[-1] + self.size // count, end))
        return [replace(self, start=a, stop=b, size=b - a) for a, b in pairwise(cuts)]

    def _next_record(self, stream: IO[bytes], start: int, end: int) -> int:
        pattern = separator_pattern(self._separator)
        for at in range(start, end, _SEARCH_BYTES):
            stream.seek(at)
            if found := pattern.search(stream.read(_SEARCH_BYTES + 2 * len(self._separator))):
                return min(at + found.end(), end)
        return end

    def _chunks(self) -> Iterator[bytes]:
        """The bytes of the range as UTF-8, broken anywhere, without a byte order mark."""
        with self.file.open_utf8(self.options.encoding) as stream:
            if self.start:
                stream.seek(self.start)
            at = self.start
            while chunk := stream.read(
                BATCH_BYTES if self.stop is None else min(BATCH_BYTES, self.stop - at)
            ):
                yield chunk if at else chunk.removeprefix(BOM_UTF8)
                at += len(chunk)

    def line_blocks(self) -> Iterator[bytes]:
        held: list[bytes | memoryview] = []
        for chunk in self._chunks():
            end = chunk.rfind(b"\n") + 1
            if end:
                yield b"".join([*held, memoryview(chunk)[:end]])
                held.clear()
            held.append(chunk[end:])
        if any(held):
            yield b"".join(held)

    def _fault(self, line: int, cause: str, fix: str) -> Fault:
        """A fault on a line that is counted from the start of the range."""
        before = partial(self.file.count_lines, self.start)
        return Fault(self.name, cause, fix, line=line, lines_before=before)


def separator_pattern(separator: bytes) -> re.Pattern[bytes]:
    """A line end in a separator matches CRLF too."""
    return re.compile(rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", separator))))
