"""Arrow's own files, and what they share with Parquet: a range counts chunks of rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import stored_column
from hfplug.corpus.read.batch import Item, batches_of_tables
from hfplug.corpus.read.faults import READ_ERRORS, damage
from hfplug.corpus.read.part import Format, Part, gather

_ARROW_FILE_MAGIC = b"ARROW1"


def split_chunks(
    measure: Callable[[Part], list[tuple[int, int]]], part: Part, target_bytes: int
) -> list[Part]:
    """`measure` gives the rows and the bytes of text in each of the file's chunks."""
    if part.stop is not None and part.size <= target_bytes:
        return [part]
    try:
        chunks = measure(part)[part.start : part.stop] if _can_seek(part) else []
    except READ_ERRORS as error:
        if not part.options.skip_bad:
            raise damage(part.file.name, error).error() from None
        chunks = []  # reading it meets the fault again, and reports it
    parts, row = [], part.first_row
    for start, stop, size in gather((size for _, size in chunks), target_bytes):
        rows = sum(rows for rows, _ in chunks[start:stop])
        start, stop = part.start + start, part.start + stop
        parts.append(
            replace(part, start=start, stop=stop, size=size, documents=rows, first_row=row)
        )
        row += rows
    return parts or [part]


def _can_seek(part: Part) -> bool:
    return part.stop is not None or part.file.can_seek()


@contextmanager
def open_columnar(part: Part, *, mapped: bool = False) -> Iterator[Any]:
    file = part.file
    if not _can_seek(part):
        # The footer comes last, so such a file has to be held whole.
        yield pa.BufferReader(b"".join(file.chunks()))
    elif file.is_remote:
        with file.open_seekable() as stream:
            yield stream
    else:
        file.check_unchanged()
        with (pa.memory_map if mapped else pa.OSFile)(file.path) as stream:
            yield stream


@contextmanager
def _ipc_reader(part: Part) -> Iterator[Any]:
    """For either layout: the file format, or the stream format that `datasets` writes."""
    with open_columnar(part, mapped=True) as stream:
        has_footer = stream.read(len(_ARROW_FILE_MAGIC)) == _ARROW_FILE_MAGIC
        stream.seek(0)
        yield (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(stream)


def _record_batches(reader: Any, start: int, stop: int | None) -> Iterable[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        return map(reader.get_batch, range(reader.num_record_batches)[start:stop])
    return islice(reader, start, stop)  # a mapped stream passes over batches without reading them


def _measure(part: Part) -> list[tuple[int, int]]:
    if part.file.is_remote:  # measuring would download all of it
        return []
    with _ipc_reader(part) as reader:
        paths = part.projection.find_in_schema(reader.schema).documents
        return [
            (len(batch), sum(stored_column(batch, path)[0].nbytes for path in paths))
            for batch in _record_batches(reader, 0, None)
        ]


def read(part: Part, advance: Advance) -> Iterator[Item]:
    with _ipc_reader(part) as reader:
        columns = part.projection.find_in_schema(reader.schema)
        tables = _record_batches(reader, part.start, part.stop)
        yield from batches_of_tables(tables, columns, part.file.name, part.first_row, advance)


ARROW = Format(read, partial(split_chunks, _measure))
