"""Megatron's `IndexedDataset`: flat ids in `.bin`, and in `.idx` a header and three arrays.

The arrays are each sequence's length (int32), each sequence's offset in bytes (int64), and the
sequence at which each document starts, with one more for the end (int64). Here a document is one
sequence.
"""

import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.corpus.write.formats.base import Writer, WriterOptions, with_suffix
from hfplug.corpus.write.formats.files import BLOCK, read_blocks

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype code, sequences, documents + 1
_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
_DTYPE_CODES = {2: 8, 4: 4}  # by width: uint16 and int32


class MegatronWriter(Writer):
    format = "megatron"
    longest_document = 2**31 - 1
    largest_narrow_vocabulary = 65_499

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        super().__init__(stem, options)
        # The header counts the documents, so their lengths wait on disk until the last is known.
        self._lengths = tempfile.TemporaryFile(dir=stem.parent)  # noqa: SIM115
        self._resources.enter_context(self._lengths)

    def _write(self, ids: NDArray[Any], lengths: Int64s) -> None:
        self._data.write(ids)
        self._lengths.write(lengths.astype("<i4").data)

    def _append(self, stem: Path) -> None:
        super()._append(stem)
        index = with_suffix(stem, ".idx")
        sequences = _HEADER.unpack(next(read_blocks(index, 0, _HEADER.size)))[3]
        self._lengths.writelines(read_blocks(index, _HEADER.size, 4 * sequences))

    def _finish(self) -> None:
        index, width = self._files[".idx"], self.options.id_bytes
        count = self.documents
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
