"""Parquet and Arrow files."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.corpus.read.columns import ColumnPath, arrow_column, find_columns, schema_paths
from hfplug.corpus.read.files import READ_ERRORS, File, FilePart, damage
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part, gather
from hfplug.corpus.read.records import BATCH_BYTES, BATCH_ROWS, Item, from_arrow

_ARROW_FILE_MAGIC = b"ARROW1"


@contextmanager
def _open_seekable(file: File, *, mapped: bool = False) -> Iterator[Any]:
    if not file.seekable:
        # The footer comes last, so such a file has to be held whole.
        with file.open() as stream:
            yield pa.BufferReader(stream.read())
    elif file.filesystem:
        with file.open() as stream:
            yield stream
    else:
        with pa.memory_map(file.path) if mapped else pa.OSFile(file.path) as stream:
            yield stream


@dataclass(frozen=True, kw_only=True)
class ChunkedPart(FilePart):
    """A file of chunks that can be read alone. The range counts chunks."""

    first_row: int = 0

    @abstractmethod
    def chunks(self) -> list[tuple[int, int]]:
        """The rows and the bytes of text in each chunk, or nothing if they are costly to find."""

    @classmethod
    def of(cls, file: File, options: ReadOptions) -> Self:
        part = super().of(file, options)
        try:
            chunks = part.chunks() if file.seekable else []
        except READ_ERRORS as error:
            if not options.skip_bad:
                raise damage(file, error).error() from None
            chunks = []  # reading it meets the fault again, and reports it
        if not chunks:
            return part
        rows, size = map(sum, zip(*chunks, strict=True))
        return replace(part, documents=rows, size=size, stop=len(chunks))

    def split(self, target_bytes: int) -> list[Part]:
        if self.stop is None or self.size <= target_bytes:
            return [self]
        chunks = self.chunks()[self.start : self.stop]
        parts: list[Part] = []
        row = self.first_row
        for start, stop, size in gather((size for _, size in chunks), target_bytes):
            rows = sum(rows for rows, _ in chunks[start:stop])
            span = {"start": self.start + start, "stop": self.start + stop}
            parts.append(replace(self, **span, size=size, documents=rows, first_row=row))  # type: ignore[arg-type]
            row += rows
        return parts

    def _paths(self, schema: pa.Schema) -> list[ColumnPath]:
        return find_columns(self.name, self.options, schema_paths(schema))


class ParquetPart(ChunkedPart):
    def chunks(self) -> list[tuple[int, int]]:
        with _open_seekable(self.file) as stream:
            reader = pq.ParquetFile(stream)
            return self._row_groups(reader, range(reader.num_row_groups))

    def _row_groups(self, reader: pq.ParquetFile, indices: range) -> list[tuple[int, int]]:
        prefix = ".".join(self._paths(reader.schema_arrow)[0]) + "."
        leaves = [i for i, leaf in enumerate(reader.schema) if f"{leaf.path}.".startswith(prefix)]
        return [
            (group.num_rows, sum(group.column(i).total_uncompressed_size for i in leaves))
            for group in map(reader.metadata.row_group, indices)
        ]

    def _read_file(self) -> Iterator[Item]:
        with _open_seekable(self.file) as stream:
            # A buffered read holds one page at a time, and not a whole row group.
            reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            paths = self._paths(reader.schema_arrow)
            yield from from_arrow(self.name, self._tables(reader, paths), paths, self.first_row)

    def _tables(self, reader: pq.ParquetFile, paths: list[ColumnPath]) -> Iterator[pa.RecordBatch]:
        columns = list(dict.fromkeys(".".join(path) for path in paths))
        indices = range(reader.num_row_groups)[self.start : self.stop]
        for index, (rows, size) in zip(indices, self._row_groups(reader, indices), strict=True):
            step = min(max(1, rows * BATCH_BYTES // max(size, 1)), _MOST_PARQUET_ROWS)
            yield from reader.iter_batches(step, [index], columns, use_threads=False)


# Repeated texts are stored once, so the stored size can be far below the size when read.
_MOST_PARQUET_ROWS = BATCH_ROWS // 8


class ArrowPart(ChunkedPart):
    """Either IPC layout: the file format, or the stream format that `datasets` writes."""

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with _open_seekable(self.file, mapped=True) as stream:
            has_footer = stream.read(len(_ARROW_FILE_MAGIC)) == _ARROW_FILE_MAGIC
            stream.seek(0)
            yield (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(stream)

    def chunks(self) -> list[tuple[int, int]]:
        if self.file.filesystem:
            return []
        with self._open() as reader:
            path = self._paths(reader.schema)[0]
            batches = _record_batches(reader, 0, None)
            return [(len(batch), arrow_column(batch, path).nbytes) for batch in batches]

    def _read_file(self) -> Iterator[Item]:
        # A stream has no index, but a mapped one passes over batches without reading them.
        with self._open() as reader:
            batches = _record_batches(reader, self.start, self.stop)
            yield from from_arrow(self.name, batches, self._paths(reader.schema), self.first_row)


def _record_batches(reader: Any, start: int, stop: int | None) -> Iterable[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        return map(reader.get_batch, range(reader.num_record_batches)[start:stop])
    return islice(reader, start, stop)
