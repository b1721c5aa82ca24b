"""Plain text: one document, or one for each line or between separators."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.read.faults import ENCODING_FIX, Fault
from hfplug.corpus.read.files import READ_ERRORS, File, damage
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import Item, LongDocument, bounded, from_values, is_valid
from hfplug.corpus.read.separated import SeparatedPart, separator_pattern
from hfplug.errors import SourceError


class TextPart(SeparatedPart):
    """The whole file is one document."""

    @classmethod
    def of(cls, file: File, options: ReadOptions) -> Any:
        if options.group_by is not None:
            raise SourceError(f"{file.name} is plain text, which has no columns for --group-by.")
        if options.lines or options.separator:
            return SplitTextPart.of(file, options)
        return replace(super().of(file, options), documents=1)

    def split(self, target_bytes: int) -> list[Part]:
        return [self]

    def _read_file(self) -> Iterator[Item]:
        chunks = self._valid_chunks()
        head = list(islice(chunks, 2))
        faults = [chunk for chunk in head if isinstance(chunk, Fault)]
        if faults:
            yield faults[0]
        elif len(head) < 2:
            text = b"".join(chunk for chunk in head if isinstance(chunk, bytes))
            yield from from_values([(1, text, None)], self._fault, False)
        else:
            yield LongDocument(self._until_fault(chain(head, chunks), faults))
            yield from faults

    def _valid_chunks(self) -> Iterator[bytes | Fault]:
        """Chunks of whole characters, ended by the first fault."""
        line, held = 1, b""
        try:
            for chunk in chain(self._chunks(), [None]):
                data = held + (chunk or b"")
                valid = (
                    len(data) if data.isascii() else codecs.utf_8_decode(data, None, not chunk)[1]
                )
                held = data[valid:]
                line += data.count(b"\n")
                if valid:
                    yield data[:valid]
        except UnicodeDecodeError as error:
            if not self.options.is_utf8:
                yield damage(self.file, error)
                return
            line += error.object.count(b"\n", 0, error.start)
            yield Fault(self.name, "the bytes are not UTF-8", ENCODING_FIX, line, ends_file=True)
        except READ_ERRORS as error:
            yield damage(self.file, error)

    def _until_fault(self, chunks: Iterator[bytes | Fault], faults: list[Fault]) -> Iterator[bytes]:
        for chunk in chunks:
            if isinstance(chunk, bytes):
                yield chunk
            elif self.options.skip_bad:
                faults.append(chunk)
            else:
                raise chunk.error()


class SplitTextPart(SeparatedPart):
    """Documents are kept exactly as they stand between separators. Blank ones are no documents."""

    @property
    def _separator(self) -> bytes:
        return (self.options.separator or "\n").encode()

    def _read_file(self) -> Iterator[Item]:
        if self._separator != b"\n":
            yield from from_values(self._rows(), self._fault, False)
            return
        line = 1
        for block in self.line_blocks():
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
            lines = _split_lines(block)
            if is_valid(lines):
                yield from bounded(_without_blanks(lines), None)
            else:
                numbered = enumerate(block.split(b"\n"), line)
                rows = ((number, text, None) for number, text in numbered if text.strip())
                yield from from_values(rows, self._fault, False)
            line += len(lines) - 1

    def _rows(self) -> Iterator[tuple[int, bytes, None]]:
        pattern = separator_pattern(self._separator)
        separator_lines = self._separator.count(b"\n")
        line, held = 1, bytearray()
        for chunk in self._chunks():
            searched = max(0, len(held) - 2 * len(self._separator))
            held += chunk
            if pattern.search(held, searched):
                *texts, rest = pattern.split(bytes(held))
                held = bytearray(rest)
                for text in texts:
                    if text and not text.isspace():
                        yield line, text, None
                    line += text.count(b"\n") + separator_lines
        if held.strip():
            yield line, bytes(held), None


def _split_lines(block: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    offsets = np.concatenate([[0], ends - np.arange(len(ends)), [len(block) - len(ends)]])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b""))]
    return pa.Array.from_buffers(pa.large_string(), len(ends) + 1, buffers)


def _without_blanks(lines: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return lines.filter(pc.binary_length(pc.ascii_ltrim_whitespace(lines)).cast(pa.bool_()))
