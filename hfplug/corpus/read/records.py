"""What the format readers yield: documents as they are stored, before any tokenizer is known."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import bounds_of
from hfplug.corpus.read.columns import (
    ColumnPath,
    arrow_column,
    find_columns,
    match,
    record_paths,
    record_value,
)
from hfplug.corpus.read.faults import ENCODING_FIX, Fault
from hfplug.corpus.read.options import ReadOptions
from hfplug.errors import SourceError

BATCH_BYTES = 1 << 21
BATCH_ROWS = 1 << 15
RECORDS_SEARCHED = 1000  # for a column, when records have no schema

Conversation = list[dict[str, Any]]


@dataclass(frozen=True)
class Records:
    """Whole documents: valid Arrow strings or chats, any of which may be null."""

    documents: pa.Array | list[Conversation | None]
    groups: pa.Array | None = None


@dataclass(frozen=True)
class LongDocument:
    """One document of valid UTF-8 that need not fit in memory, broken anywhere."""

    chunks: Iterator[bytes]


Item = Records | LongDocument | Fault
Locate = Callable[[int, str, str], Fault]  # from a position, a cause and a fix


def by_row(name: str) -> Locate:
    return lambda row, cause, fix: Fault(name, cause, fix, row=row)


def from_arrow(
    name: str, tables: Iterable[pa.Table | pa.RecordBatch], paths: list[ColumnPath], row: int
) -> Iterator[Item]:
    """Read typed columns whose first row is number `row`."""
    for table in tables:
        columns = [arrow_column(table, path) for path in paths]
        yield from _from_columns(name, ".".join(paths[0]), columns, row)
        row += len(table)


def _from_columns(name: str, column: str, columns: list[pa.Array], row: int) -> Iterator[Item]:
    documents = columns[0]
    if pa.types.is_dictionary(documents.type):
        documents = documents.dictionary_decode()
    kind = documents.type
    if kind not in (pa.string(), pa.large_string()):
        if kind not in _CAST_TO_TEXT and not hasattr(kind, "value_type"):
            raise SourceError(
                f"{name}: column {column!r} holds {kind}, not text or chat messages. "
                "Choose another with --column."
            )
        if kind in _CAST_TO_TEXT:
            documents = documents.cast(pa.large_binary()).view(pa.large_string())
    groups = columns[1] if len(columns) > 1 else None
    if hasattr(kind, "value_type"):
        values = documents.to_pylist()
    elif is_valid(documents):
        yield from bounded(documents, groups)
        return
    else:
        documents = documents.cast(pa.large_binary())
        documents.validate(full=True)  # raises if the fault is in the offsets, and not the text
        values = documents.to_pylist()
    labels = [None] * len(values) if groups is None else groups.to_pylist()
    rows = zip(range(row, row + len(values)), values, labels, strict=True)
    yield from from_values(rows, by_row(name), groups is not None)


_CAST_TO_TEXT = (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view(), pa.null())


def is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def offsets_of(strings: pa.Array) -> Any:
    width = np.int32 if strings.type == pa.string() else np.int64
    offsets = np.frombuffer(strings.buffers()[1], width, strings.offset + len(strings) + 1)
    return offsets[strings.offset :]


def bounded(documents: pa.Array, groups: pa.Array | None) -> Iterator[Records]:
    """Slices of about BATCH_BYTES, since a file's own batches can be of any size."""
    start = 0
    while start < len(documents):
        offsets = offsets_of(documents)[start : start + BATCH_ROWS + 1]
        limit = min(int(offsets[0]) + 2 * BATCH_BYTES, int(offsets[-1]))
        rows = max(1, int(np.searchsorted(offsets, limit, "right")) - 1)
        yield Records(
            documents.slice(start, rows), None if groups is None else groups.slice(start, rows)
        )
        start += rows


def from_objects(
    name: str, objects: Iterable[tuple[int, Any] | Fault], options: ReadOptions, locate: Locate
) -> Iterator[Item]:
    """Read numbered Python objects: texts, chats, or mappings that hold the columns."""
    rest = iter(objects)
    head, paths = search_columns(name, rest, options)
    rows = (values_of(item, paths) for item in chain(head, rest))
    return from_values(rows, locate, options.group_by is not None)


def search_columns(
    name: str, objects: Iterator[tuple[int, Any] | Fault], options: ReadOptions
) -> tuple[list[tuple[int, Any] | Fault], list[ColumnPath]]:
    """Read until the columns have been seen. Return what was read, and their paths."""
    head = []
    known: dict[ColumnPath, None] = {}
    for item in islice(objects, RECORDS_SEARCHED):
        head.append(item)
        if isinstance(item, Fault):
            if not options.skip_bad:
                raise item.error()
        elif isinstance(item[1], Mapping):
            known.update(dict.fromkeys(record_paths(item[1])))
            if all(match(wanted, list(known)) for wanted in options.columns):
                break
        elif item[1] is not None and not known:
            if options.group_by is not None:
                raise SourceError(f"{name} has no columns, so --group-by cannot be used.")
            break
    if not known:
        return head, [(wanted,) for wanted in options.columns]
    try:
        return head, find_columns(name, options, known)
    except SourceError as error:
        record = head[0][1] if len(head) == 1 and not isinstance(head[0], Fault) else {}
        if lists := [key for key, value in record.items() if isinstance(value, list)]:
            error.args = (f"{error} If {lists[0]!r} lists the records, give it as --field.",)
        raise


def values_of(
    item: tuple[int, Any] | Fault, paths: list[ColumnPath]
) -> tuple[int, Any, Any] | Fault:
    if isinstance(item, Fault):
        return item
    position, record = item
    if not isinstance(record, Mapping):
        return position, record, None
    group = record_value(record, paths[1]) if len(paths) > 1 else None
    return position, record_value(record, paths[0]), group


def from_values(
    rows: Iterable[tuple[int, Any, Any] | Fault], locate: Locate, grouped: bool
) -> Iterator[Item]:
    """Check rows of (position, document, group) one by one, and gather them into batches."""
    documents: list[Any] = []
    groups: list[str | None] = []
    size, chats = 0, False

    def flush() -> Iterator[Records]:
        nonlocal documents, groups, size
        if documents:
            column = documents if chats else _strings_of(documents)
            yield Records(column, pa.array(groups, pa.string()) if grouped else None)
        documents, groups, size = [], [], 0

    for row in rows:
        document = row if isinstance(row, Fault) else _checked(row[0], row[1], locate)
        if isinstance(document, Fault):
            yield from flush()
            yield document
            continue
        if document is not None and isinstance(document, list) != chats:
            yield from flush()
            chats = not chats
        documents.append(document)
        if grouped and not isinstance(row, Fault):
            groups.append(label_of(row[2]))
        size += len(str(document) if chats else document or b"")
        if size >= BATCH_BYTES or len(documents) >= BATCH_ROWS:
            yield from flush()
    yield from flush()


def _strings_of(values: list[bytes | None]) -> pa.Array:
    """Unlike `pyarrow.array`, this does not import pandas, which is slow to load."""
    present = None
    if None in values:
        present = np.packbits([value is not None for value in values], bitorder="little")
    texts = [value or b"" for value in values]
    buffers = [present, bounds_of(map(len, texts)), b"".join(texts)]
    return pa.Array.from_buffers(
        pa.large_string(), len(texts), [None if b is None else pa.py_buffer(b) for b in buffers]
    )


def _checked(position: int, value: Any, locate: Locate) -> bytes | Conversation | Fault | None:
    try:
        if isinstance(value, str):
            return value.encode()
        if isinstance(value, bytes):
            value.decode()
            return value
    except UnicodeEncodeError:
        return locate(position, "the text has a lone surrogate, which is not a character", "")
    except UnicodeDecodeError:
        return locate(position, "the bytes are not UTF-8", ENCODING_FIX)
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value):
        return value
    cause = f"{repr(value)[:60]} is neither text nor a list of chat messages with roles"
    return locate(position, cause, "Check --column, and --field for JSON")


def label_of(group: Any) -> str | None:
    """A group's name, the same whichever format held the value."""
    if group is None:
        return None
    if isinstance(group, bool | list | dict):
        group = json.dumps(group, ensure_ascii=False, default=str)
    return str(group).encode(errors="backslashreplace").decode()
