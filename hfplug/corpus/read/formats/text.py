"""Plain text: one document, or one for each line or between separators."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import is_valid, string_array
from hfplug.corpus.read.batch import BATCH_ROWS, Batch, Item, batches_of_records
from hfplug.corpus.read.faults import NOT_UTF8, Fault, until_damage
from hfplug.corpus.read.formats.byte_ranges import (
    line_blocks,
    lines_of,
    read_chunks,
    separator_pattern,
    split_after,
)
from hfplug.corpus.read.part import Format, Part
from hfplug.errors import SourceError

_LONGEST_CHARACTER = 4


def _separator(part: Part) -> bytes:
    return b"\n" if part.options.lines else (part.options.separator or "").encode()


def split(part: Part, target_bytes: int) -> list[Part]:
    part.projection.only_documents("plain text")
    if separator := _separator(part):
        return split_after(separator, part, target_bytes)
    return [replace(part, documents=1)]


def read(part: Part, advance: Advance) -> Iterator[Item]:
    """Documents are kept exactly as they stand between separators. Blank ones are no documents."""
    part.projection.only_documents("plain text")
    chunks, separator = read_chunks(part, advance), _separator(part)
    if separator == b"\n":
        return _read_lines(part, chunks)
    if separator:
        return batches_of_records(_between(separator, chunks), lines_of(part))
    if part.kept:
        raise SourceError(f"{part.file.name} is plain text, which has no columns for `keep=`.")
    return _read_whole(part, chunks)


TEXT = Format(read, split)


def _batch(part: Part, texts: pa.Array, lines: Any, unfinished: bool = False) -> Batch:
    columns = part.projection.only_documents("plain text")
    return Batch(
        pa.record_batch([texts], columns.names), lines_of(part).at(lines), columns, unfinished
    )


def _read_whole(part: Part, chunks: Iterable[bytes]) -> Iterator[Item]:
    """One document, in as many pieces as there are chunks. A fault ends it."""
    last, faults = None, []
    for piece in until_damage(part.file.name, _valid_pieces(part, chunks)):
        if isinstance(piece, Fault):
            faults.append(piece)
            continue
        if last is not None:
            yield _batch(part, last, [1], unfinished=True)
        last = piece
    if last is not None or not faults:
        yield _batch(part, string_array([b""]) if last is None else last, [1])
    yield from faults


def _valid_pieces(part: Part, chunks: Iterable[bytes]) -> Iterator[pa.Array | Fault]:
    """The chunks as one string each, broken anew between characters, up to the first bad byte."""
    line, held = 1, b""
    for chunk in chunks:
        data = held + chunk
        end = len(data) - _unfinished_bytes(data)
        data, held = data[:end], data[end:]
        if not is_valid(piece := string_array([data])):
            text = data.decode(errors="surrogateescape")
            lines = text.encode(errors="replace").split(b"\n")
            line += next(n for n, each in enumerate(data.split(b"\n")) if each != lines[n])
            break
        line += data.count(b"\n")
        if data:
            yield piece
    else:
        if not held:
            return
    yield lines_of(part).at([line]).locate(replace(NOT_UTF8, ends_file=True))


def _unfinished_bytes(data: bytes) -> int:
    """How many of the last bytes begin a character that they do not finish."""
    tail = data[-_LONGEST_CHARACTER:]
    return len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]


def _read_lines(part: Part, chunks: Iterable[bytes]) -> Iterator[Batch]:
    import pyarrow.compute as pc

    line = 1
    for block in line_blocks(chunks):
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
        lines = _split_lines(block)
        filled = pc.binary_length(pc.ascii_ltrim_whitespace(lines))
        texts, numbers = lines.filter(filled.cast(pa.bool_())), np.from_dlpack(filled).nonzero()[0]
        for start in range(0, len(texts), BATCH_ROWS):
            span = slice(start, start + BATCH_ROWS)
            yield _batch(part, texts[span], line + numbers[span])
        line += len(lines) - 1


def _split_lines(block: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    offsets = np.concatenate([[0], ends - np.arange(len(ends)), [len(block) - len(ends)]])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b""))]
    return pa.Array.from_buffers(pa.large_string(), len(ends) + 1, buffers)


def _between(separator: bytes, chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes, int]]:
    pattern, separator_lines = separator_pattern(separator), separator.count(b"\n")
    line, held = 1, bytearray()
    for chunk in chunks:
        searched = max(0, len(held) - 2 * len(separator))
        held += chunk
        if pattern.search(held, searched):
            *texts, rest = pattern.split(bytes(held))
            held = bytearray(rest)
            for text in texts:
                if text and not text.isspace():
                    yield line, text, len(text)
                line += text.count(b"\n") + separator_lines
    if held.strip():
        yield line, bytes(held), len(held)
