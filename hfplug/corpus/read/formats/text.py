"""Plain text: one document, or one for each line or between separators."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import NOT_UTF8, READ_ERRORS, Fault, damage, until_damage
from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.records import Item, LongDocument, Row, from_rows
from hfplug.corpus.read.separated import (
    SeparatedPart,
    SequentialPart,
    line_blocks,
    separator_pattern,
)
from hfplug.corpus.read.sizes import bounded
from hfplug.corpus.read.typed import is_valid
from hfplug.errors import SourceError


class TextPart(SequentialPart):
    """The whole file is one document."""

    def inspected(self) -> FilePart:
        self.wanted.refuse_others("plain text")
        if self.options.lines or self.options.separator:
            return SplitTextPart.of(self.file, self.options)
        return replace(self, documents=1)

    def _read_file(self, advance: Advance) -> Iterator[Item]:
        if self.kept:
            raise SourceError(f"{self.name} is plain text, which has no columns for `keep=`.")
        chunks = self._valid_chunks(advance)
        head = list(islice(chunks, 2))
        texts = [chunk for chunk in head if isinstance(chunk, bytes)]
        faults = [chunk for chunk in head if isinstance(chunk, Fault)]
        if len(texts) == 2:
            yield LongDocument(_until_fault(chain(texts, chunks), faults))
        elif texts or not faults:
            yield from from_rows([(1, b"".join(texts), {})], self._fault)
        yield from faults

    def _valid_chunks(self, advance: Advance) -> Iterator[bytes | Fault]:
        """Chunks of whole characters, ended by the first fault."""
        line, held = 1, b""
        try:
            for chunk in chain(self._chunks(advance), [None]):
                data = held + (chunk or b"")
                valid = (
                    len(data)
                    if data.isascii()
                    else codecs.utf_8_decode(data, None, chunk is None)[1]
                )
                held = data[valid:]
                line += data.count(b"\n")
                if valid:
                    yield data[:valid]
        except UnicodeDecodeError as error:
            if not self.options.is_utf8:
                yield damage(self.name, error)
                return
            line += error.object.count(b"\n", 0, error.start)
            yield Fault(self.name, *NOT_UTF8, line, ends_file=True)
        except READ_ERRORS as error:
            yield damage(self.name, error)


def _until_fault(chunks: Iterator[bytes | Fault], faults: list[Fault]) -> Iterator[bytes]:
    for chunk in chunks:
        if isinstance(chunk, bytes):
            yield chunk
        else:
            faults.append(chunk)


class SplitTextPart(SeparatedPart):
    """Documents are kept exactly as they stand between separators. Blank ones are no documents."""

    @property
    def _separator(self) -> bytes:
        return (self.options.separator or "\n").encode()

    def _read_file(self, advance: Advance) -> Iterator[Item]:
        self.wanted.refuse_others("plain text")
        if self._separator != b"\n":
            yield from from_rows(until_damage(self.name, self._rows(advance)), self._fault)
            return
        line = 1
        for block in line_blocks(self._chunks(advance)):
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
            lines = _split_lines(block)
            if is_valid(lines):
                yield from bounded(_without_blanks(lines))
            else:
                numbered = enumerate(block.split(b"\n"), line)
                rows: Iterator[Row] = (
                    (number, text, {}) for number, text in numbered if text.strip()
                )
                yield from from_rows(rows, self._fault)
            line += len(lines) - 1

    def _rows(self, advance: Advance) -> Iterator[Row]:
        pattern = separator_pattern(self._separator)
        separator_lines = self._separator.count(b"\n")
        line, held = 1, bytearray()
        for chunk in self._chunks(advance):
            searched = max(0, len(held) - 2 * len(self._separator))
            held += chunk
            if pattern.search(held, searched):
                *texts, rest = pattern.split(bytes(held))
                held = bytearray(rest)
                for text in texts:
                    if text and not text.isspace():
                        yield line, text, {}
                    line += text.count(b"\n") + separator_lines
        if held.strip():
            yield line, bytes(held), {}


def _split_lines(block: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    offsets = np.concatenate([[0], ends - np.arange(len(ends)), [len(block) - len(ends)]])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b""))]
    return pa.Array.from_buffers(pa.large_string(), len(ends) + 1, buffers)


def _without_blanks(lines: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return lines.filter(pc.binary_length(pc.ascii_ltrim_whitespace(lines)).cast(pa.bool_()))
