"""What all formats share: a class writes its files, and reads them back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar, NamedTuple

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.corpus.names import SUFFIXES
from hfplug.corpus.write.formats.files import BLOCK, Checksum, OutputFile, read_blocks
from hfplug.corpus.write.tokens import TokenBatch


class Span(NamedTuple):
    """One shard's rows in finished files: all of its own, or a stretch of the merged ones."""

    open: Callable[[str], AbstractContextManager[IO[bytes]]]  # by suffix
    rows: range
    tokens: range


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
    keep: tuple[str, ...] = ()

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
    most_tokens: ClassVar[int] = 2**62  # in one file
    header_bytes: ClassVar[int] = 0  # before the ids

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
        self._data.write(bytes(self.header_bytes))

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
        for block in read_blocks(with_suffix(stem, self.suffixes[0]), self.header_bytes):
            self._data.write(block)
        self.tokens = (self._data.size - self.header_bytes) // self.options.id_bytes

    def finish(self) -> dict[str, Checksum]:
        """Complete the files, and give the checksum of each by its name."""
        self._finish()
        return {self.stem.name + suffix: file.finish() for suffix, file in self._files.items()}

    def close(self) -> None:
        self._resources.close()

    @classmethod
    def read(cls, span: Span, options: WriterOptions) -> Iterator[TokenBatch]:
        """The ids in order. Only a format that `has_columns` gives them as the rows it holds."""
        with span.open(SUFFIXES[cls.format][0]) as file:
            file.seek(cls.header_bytes + span.tokens.start * options.id_bytes)
            for start in span.tokens[::BLOCK]:
                data = file.read(min(BLOCK, span.tokens.stop - start) * options.id_bytes)
                ids = np.frombuffer(data, options.dtype).astype(np.int32, copy=False)
                yield TokenBatch.flat(ids)

    @classmethod
    @abstractmethod
    def lengths(cls, span: Span, options: WriterOptions) -> Int64s:
        """The length of each row, as far as the format's own files tell."""

    def _write(self, batch: TokenBatch, lengths: Int64s) -> None:
        """`lengths` are the whole lengths of the rows that end in this batch."""
        self._data.write(np.ascontiguousarray(batch.rows.ids, self.options.dtype))

    def _finish(self) -> None:  # noqa: B027 (a flat file needs no ending)
        """Write what follows the last row."""
