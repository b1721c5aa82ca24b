"""Files of chunks that can be read alone, and Arrow's own."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import READ_ERRORS, damage
from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.part import Part, gather
from hfplug.corpus.read.records import Item
from hfplug.corpus.read.typed import find_columns, from_arrow, stored_column

_ARROW_FILE_MAGIC = b"ARROW1"


@dataclass(frozen=True, kw_only=True)
class ChunkedPart(FilePart):
    """The range counts chunks."""

    first_row: int = 0
    can_seek: bool = False

    @abstractmethod
    def chunks(self) -> list[tuple[int, int]]:
        """The rows and the bytes of text in each chunk, or nothing if they are costly to find."""

    def inspected(self) -> FilePart:
        part = replace(self, can_seek=self.file.can_seek())
        try:
            chunks = part.chunks() if part.can_seek else []
        except READ_ERRORS as error:
            if not self.options.skip_bad:
                raise damage(self.name, error).error() from None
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
            start, stop = self.start + start, self.start + stop
            parts.append(
                replace(self, start=start, stop=stop, size=size, documents=rows, first_row=row)
            )
            row += rows
        return parts

    @contextmanager
    def _open(self, *, mapped: bool = False) -> Iterator[Any]:
        if not self.can_seek:
            # The footer comes last, so such a file has to be held whole.
            yield pa.BufferReader(b"".join(self.file.chunks()))
        elif self.file.is_remote:
            with self.file.open_seekable() as stream:
                yield stream
        else:
            self.file.check_unchanged()
            with (pa.memory_map if mapped else pa.OSFile)(self.file.path) as stream:
                yield stream


class ArrowPart(ChunkedPart):
    """Either IPC layout: the file format, or the stream format that `datasets` writes."""

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        with self._open(mapped=True) as stream:
            has_footer = stream.read(len(_ARROW_FILE_MAGIC)) == _ARROW_FILE_MAGIC
            stream.seek(0)
            yield (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(stream)

    def chunks(self) -> list[tuple[int, int]]:
        if self.file.is_remote:
            return []
        with self._reader() as reader:
            path = find_columns(reader.schema, self.wanted).text
            batches = _record_batches(reader, 0, None)
            return [(len(batch), stored_column(batch, path).nbytes) for batch in batches]

    def _read_file(self, advance: Advance) -> Iterator[Item]:
        # A stream has no index, but a mapped one passes over batches without reading them.
        with self._reader() as reader:
            batches = _record_batches(reader, self.start, self.stop)
            columns = find_columns(reader.schema, self.wanted)
            yield from from_arrow(batches, self.wanted, columns, self.first_row, advance)


def _record_batches(reader: Any, start: int, stop: int | None) -> Iterable[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        return map(reader.get_batch, range(reader.num_record_batches)[start:stop])
    return islice(reader, start, stop)
