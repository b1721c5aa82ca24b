"""Megatron's `IndexedDataset`: flat ids in `.bin`, and in `.idx` a header and three arrays.

The arrays are each sequence's length (int32), each sequence's offset in bytes (int64), and the
sequence at which each document starts, with one more for the end (int64). Here a document, or a
block, is one sequence.
"""

import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.corpus.write.formats.base import Span, Writer, WriterOptions, with_suffix
from hfplug.corpus.write.formats.files import BLOCK, read_blocks
from hfplug.corpus.write.tokens import TokenBatch

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype code, sequences, documents + 1
_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
_DTYPE_CODES = {2: 8, 4: 4}  # by width: uint16 and int32


class MegatronWriter(Writer):
    format = "megatron"
    longest_row = 2**31 - 1
    largest_narrow_vocabulary = 65_499

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        super().__init__(stem, options)
        # The header counts the documents, so their lengths wait on disk until the last is known.
        self._lengths = tempfile.TemporaryFile(dir=stem.parent)  # noqa: SIM115
        self._resources.enter_context(self._lengths)

    def _write(self, batch: TokenBatch, lengths: Int64s) -> None:
        super()._write(batch, lengths)
        self._lengths.write(lengths.astype("<i4").data)

    def append(self, stem: Path) -> None:
        super().append(stem)
        count = _count_rows(stem)
        self._lengths.writelines(read_blocks(with_suffix(stem, ".idx"), _HEADER.size, 4 * count))
        self.rows += count

    @classmethod
    def lengths(cls, span: Span, options: WriterOptions) -> Int64s:
        with span.open(".idx") as file:
            file.seek(_HEADER.size + 4 * span.rows.start)
            return np.frombuffer(file.read(4 * len(span.rows)), "<i4").astype(np.int64)

    def _finish(self) -> None:
        index, width = self._files[".idx"], self.options.id_bytes
        count = self.rows
        index.write(_HEADER.pack(_MAGIC, _VERSION, _DTYPE_CODES[width], count, count + 1))
        for lengths in self._read_lengths():
            index.write(lengths)
        tokens = 0
        for lengths in self._read_lengths():
            ends = tokens + np.cumsum(lengths, dtype=np.int64)
            index.write(((ends - lengths) * width).astype("<i8"))
            tokens = int(ends[-1])
        for start in range(0, count + 1, BLOCK):
            index.write(np.arange(start, min(start + BLOCK, count + 1), dtype="<i8"))

    def _read_lengths(self) -> Iterator[Int32s]:
        self._lengths.seek(0)
        while block := self._lengths.read(BLOCK):
            yield np.frombuffer(block, "<i4")


def _count_rows(stem: Path) -> int:
    header = next(read_blocks(with_suffix(stem, ".idx"), 0, _HEADER.size))
    return int(_HEADER.unpack(header)[3])
