"""What the formats made of text share: their bytes, their lines, and cuts between records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.batch import BATCH_BYTES
from hfplug.corpus.read.faults import Places
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import as_utf8

_FIRST_SEARCH_BYTES = 1 << 9  # a server sends what is asked for, so the search starts small


def read_chunks(part: Part, advance: Advance) -> Iterator[bytes]:
    """The bytes of the range as UTF-8, broken anywhere, without a byte order mark."""
    chunks = part.file.chunks(part.start, part.stop, BATCH_BYTES, advance)
    return chunks if part.start else as_utf8(chunks, part.options.encoding)


def peek_chunks(part: Part) -> Iterator[bytes]:
    """The same from the start of the file, for a reader that needs little of it."""
    return as_utf8(part.file.chunks(peek=True), part.options.encoding)


def lines_of(part: Part) -> Places:
    """For lines that are counted from the start of the range."""
    return Places(part.file.name, partial(part.file.count_lines, part.start))


def split_after(separator: bytes, part: Part, target_bytes: int) -> list[Part]:
    """Ranges of bytes that each begin just after a separator."""
    # Where a separator can overlap itself, only a reader from the start knows its matches.
    overlaps = any(separator.startswith(separator[i:]) for i in range(1, len(separator)))
    count = round(part.size / target_bytes)
    if count < 2 or overlaps or not (part.options.is_utf8 and part.file.can_seek()):
        return [part]
    end = part.start + part.size
    cuts = [part.start]
    with part.file.open_seekable() as stream:
        while cuts[-1] < end:
            cuts.append(_next_record(stream, separator, cuts[-1] + part.size // count, end))
    return [replace(part, start=a, stop=b, size=b - a) for a, b in pairwise(cuts)]


def _next_record(stream: IO[bytes], separator: bytes, at: int, end: int) -> int:
    pattern, size = separator_pattern(separator), _FIRST_SEARCH_BYTES
    while at < end:
        stream.seek(at)
        if found := pattern.search(stream.read(size + 2 * len(separator))):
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
