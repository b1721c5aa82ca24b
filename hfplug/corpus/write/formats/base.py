"""What the writers of all formats share."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s, Rows
from hfplug.corpus.names import SUFFIXES
from hfplug.corpus.write.formats.files import Checksum, OutputFile, read_blocks


@dataclass(frozen=True)
class WriterOptions:
    """Every id is below `id_limit`."""

    tokenizer_name: str
    id_limit: int
    id_bytes: int
    compression: str = "none"


def with_suffix(stem: Path, suffix: str) -> Path:
    return stem.with_name(stem.name + suffix)


class Writer:
    """Writes one shard as the files `stem + suffix`. The first suffix is the file of ids."""

    format: ClassVar[str]
    appends_eos: ClassVar[bool] = True
    largest_narrow_vocabulary: ClassVar[int] = 1 << 16  # that gets two bytes an id by default
    longest_document: ClassVar[int] = 2**63 - 1

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        self.stem = stem
        self.suffixes = SUFFIXES[self.format]
        self.options = options
        self.documents = 0
        self.tokens = 0
        self._pending = 0  # ids written so far of a document that has not ended
        self._resources = ExitStack()
        self._files = {
            suffix: self._resources.enter_context(closing(OutputFile(with_suffix(stem, suffix))))
            for suffix in self.suffixes
        }
        self._data = self._files[self.suffixes[0]]

    def write(self, rows: Rows, *, unfinished: bool = False) -> None:
        """Add documents. If the last is `unfinished`, the next call's first row continues it."""
        if len(rows.ids) and (largest := int(rows.ids.max())) >= self.options.id_limit:
            raise ValueError(
                f"id {largest} does not fit: the files are laid out for "
                f"{self.options.id_limit} ids of {self.options.id_bytes} bytes"
            )
        ends = rows.bounds[1:-1] if unfinished else rows.bounds[1:]
        lengths = np.diff(ends, prepend=-self._pending)
        if lengths.max(initial=self._pending) > self.longest_document:
            raise ValueError(
                f"A {self.format} document holds at most {self.longest_document:,} tokens, and one "
                "is longer. Divide it with --lines or --separator, or choose another format."
            )
        # No id is negative, so signed and unsigned ones have the same bytes.
        dtype = "<u2" if self.options.id_bytes == 2 else "<i4"
        self._write(np.ascontiguousarray(rows.ids, dtype), lengths)
        self._pending += len(rows.ids) - int(lengths.sum())
        self.documents += len(lengths)
        self.tokens += len(rows.ids)

    def append(self, stem: Path, documents: int, tokens: int) -> None:
        """Add a finished shard of this format and id width. Not to be mixed with `write`."""
        self._append(stem)
        self.documents += documents
        self.tokens += tokens

    def finish(self) -> dict[str, Checksum]:
        """Complete the files, and give the checksum of each by its name."""
        self._finish()
        return {self.stem.name + suffix: file.finish() for suffix, file in self._files.items()}

    def close(self) -> None:
        self._resources.close()

    def _write(self, ids: NDArray[Any], lengths: Int64s) -> None:
        """Store `ids`. `lengths` are the whole lengths of the documents that end among them."""
        self._data.write(ids)

    def _append(self, stem: Path) -> None:
        for block in read_blocks(with_suffix(stem, self.suffixes[0])):
            self._data.write(block)

    def _finish(self) -> None:
        """Write what follows the last document."""
