"""datatrove's `.ds`: flat ids, an index of uint64 document ends, and three lines of metadata."""

import re
from pathlib import Path

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.corpus.write.formats.base import Span, Writer, WriterOptions, with_suffix
from hfplug.corpus.write.formats.files import read_blocks
from hfplug.corpus.write.tokens import TokenBatch


class DatatroveWriter(Writer):
    format = "datatrove"

    def _write(self, batch: TokenBatch, lengths: Int64s) -> None:
        super()._write(batch, lengths)
        self._write_ends(self.tokens - self._pending + np.cumsum(lengths))

    def append(self, stem: Path) -> None:
        for block in read_blocks(with_suffix(stem, ".ds.index")):
            self._write_ends(self.tokens + np.frombuffer(block, "<i8"))
        super().append(stem)

    @classmethod
    def lengths(cls, span: Span, options: WriterOptions) -> Int64s:
        with span.open(".ds.index") as file:
            file.seek(8 * span.rows.start)
            ends = np.frombuffer(file.read(8 * len(span.rows)), "<i8")
        return np.diff(ends, prepend=span.tokens.start)

    def _write_ends(self, ends: Int64s) -> None:
        self._files[".ds.index"].write(ends.astype("<u8"))

    def _finish(self) -> None:
        name = re.sub(r"[|\r\n]", "_", self.options.tokenizer_name)  # readers split at these
        lines = [f"{name}|{self.options.id_bytes}", str(self.tokens), _abridge(self.tokens)]
        self._files[".ds.metadata"].write("\n".join(lines).encode())


def _abridge(tokens: int) -> str:
    """Three digits, a metric prefix and T for tokens: 1.23 MT."""
    thousands, digits = divmod(int(f"{tokens:.2e}".partition("e")[2]), 3)  # after rounding
    prefix = ("", *"kMGTPE")[thousands]
    return f"{tokens / 1000**thousands:.{2 - digits}f} {prefix}T"
