"""What the writers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.corpus.names import SUFFIXES
from hfplug.corpus.write.formats.files import Checksum, OutputFile, read_blocks
from hfplug.corpus.write.tokens import TokenBatch

StoredIds = tuple[NDArray[Any], NDArray[Any] | None]  # a row's ids, and its labels


@dataclass(frozen=True)
class WriterOptions:
    """Every id is below `id_limit`."""

    tokenizer_name: str
    id_limit: int
    id_bytes: int
    compression: str = "none"
    eos_id: int | None = None
    block_size: int | None = None
    labels: bool = False

    @property
    def dtype(self) -> str:
        """No id is negative, so signed and unsigned ones have the same bytes."""
        return "<u2" if self.id_bytes == 2 else "<i4"


def with_suffix(stem: Path, suffix: str) -> Path:
    return stem.with_name(stem.name + suffix)


class Writer(ABC):
    """Writes rows of ids as the files `stem + suffix`."""

    format: ClassVar[str]
    appends_eos: ClassVar[bool] = True
    has_columns: ClassVar[bool] = False  # beside the ids
    compressions: ClassVar[tuple[str, ...]] = ("none",)  # the first is the default
    largest_narrow_vocabulary: ClassVar[int] = 1 << 16  # that gets two bytes an id by default
    longest_row: ClassVar[int] = 2**62

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        self.stem = stem
        self.suffixes = SUFFIXES[self.format]
        self.options = options
        self.rows = 0
        self.tokens = 0
        self._pending = 0  # ids written so far of a row that has not ended
        self._resources = ExitStack()
        self._files = {
            suffix: self._resources.enter_context(closing(OutputFile(with_suffix(stem, suffix))))
            for suffix in self.suffixes
        }
        self._data = self._files[self.suffixes[0]]

    def write(self, batch: TokenBatch) -> None:
        ids, bounds = batch.rows.ids, batch.rows.bounds
        if len(ids) and (largest := int(ids.max())) >= self.options.id_limit:
            raise ValueError(
                f"id {largest} does not fit: the files are laid out for "
                f"{self.options.id_limit} ids of {self.options.id_bytes} bytes"
            )
        lengths = np.diff(bounds[1 : len(bounds) - batch.unfinished], prepend=-self._pending)
        if lengths.max(initial=self._pending) > self.longest_row:
            raise ValueError(
                f"A {self.format} document holds at most {self.longest_row:,} tokens, and one is "
                "longer. Divide it with `lines=True`, `separator=` or `block_size=`."
            )
        self._write(batch, lengths)
        self._pending += len(ids) - int(lengths.sum())
        self.rows += len(lengths)
        self.tokens += len(ids)

    def append(self, stem: Path) -> None:
        """Add finished files of this format and id width. Not to be mixed with `write`."""
        for block in read_blocks(with_suffix(stem, self.suffixes[0])):
            self._data.write(block)
        self.tokens = self._data.size // self.options.id_bytes

    def finish(self) -> dict[str, Checksum]:
        """Complete the files, and give the checksum of each by its name."""
        self._finish()
        return {self.stem.name + suffix: file.finish() for suffix, file in self._files.items()}

    def close(self) -> None:
        self._resources.close()

    @classmethod
    @abstractmethod
    def read(cls, stem: Path, options: WriterOptions) -> Iterator[StoredIds]:
        """The rows of finished files, read only as far as they are asked for."""

    def _write(self, batch: TokenBatch, lengths: Int64s) -> None:
        """`lengths` are the whole lengths of the rows that end in this batch."""
        self._data.write(np.ascontiguousarray(batch.rows.ids, self.options.dtype))

    def _finish(self) -> None:  # noqa: B027 (a flat file needs no ending)
        """Write what follows the last row."""


def mapped(path: Path, dtype: str) -> NDArray[Any]:
    return np.memmap(path, dtype, "r") if path.stat().st_size else np.zeros(0, dtype)
