"""What the format readers yield: documents as they are stored, before any tokenizer is known."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import bounds_of
from hfplug.chat import is_chat
from hfplug.corpus.read.columns import (
    BESIDE_CHATS,
    MAPPINGS,
    ColumnPath,
    Columns,
    Wanted,
    match,
    record_paths,
    record_value,
)
from hfplug.corpus.read.faults import NOT_UTF8, Fault, Flaw, Locate
from hfplug.errors import SourceError

BATCH_BYTES = 1 << 21
BATCH_ROWS = 1 << 15
RECORDS_SEARCHED = 1000  # for a column, when records have no schema

Values: TypeAlias = pa.Array | list[Any]  # a column, typed or as Python objects


@dataclass(frozen=True)
class Chats:
    """Chats in any stored form. A template may still refuse one, so each keeps its position."""

    values: Values
    positions: Sequence[int]
    locate: Locate

    def __len__(self) -> int:
        return len(self.values)

    def fault(self, row: int, cause: str) -> Fault:
        return self.locate(self.positions[row], cause, "")


@dataclass(frozen=True)
class Records:
    """Whole documents: valid Arrow strings or chats, any of which may be null."""

    documents: pa.Array | Chats
    columns: dict[str, Values] = field(default_factory=dict)  # those beside them, by wanted name


@dataclass(frozen=True)
class LongDocument:
    """One document of valid UTF-8 that need not fit in memory, broken anywhere."""

    chunks: Iterator[bytes]


Item = Records | LongDocument | Fault
Numbered = tuple[int, Any] | Fault  # a record with its line or row
Row = tuple[int, Any, Mapping[str, Any]] | Fault  # a position, a document and the other values


def from_objects(
    objects: Iterable[Numbered], wanted: Wanted, locate: Locate, skip_bad: bool
) -> Iterator[Item]:
    """Read Python objects: texts, chats, or mappings that hold the columns."""
    rest = iter(objects)
    head, columns = search_columns(rest, wanted, skip_bad)
    rows = rows_of(chain(head, rest), columns)
    return from_rows(rows, locate, list(columns.others), columns.named_like_chats)


def search_columns(
    objects: Iterator[Numbered], wanted: Wanted, skip_bad: bool
) -> tuple[list[Numbered], Columns]:
    """Read until the columns have been seen. Return what was read, and their paths."""
    head = []
    known: dict[ColumnPath, None] = {}
    depth = 2 + max(name.count(".") for name in wanted.required)
    for item in islice(objects, RECORDS_SEARCHED):
        head.append(item)
        if isinstance(item, Fault):
            continue
        if isinstance(item[1], Mapping):
            known.update(dict.fromkeys(record_paths(item[1], depth)))
            if all(match(name, list(known)) for name in wanted.required):
                break
        elif item[1] is not None and not known:
            wanted.refuse_others("a list of documents")
            break
    # A later record may still have the optional ones.
    unseen: dict[str, ColumnPath] = {name: (name,) for name in wanted.others}
    if not known:
        return head, Columns((wanted.text,), unseen)
    try:
        columns = wanted.find(known)
    except SourceError as error:
        if faults := [item for item in head if isinstance(item, Fault) and not skip_bad]:
            raise faults[0].error() from None
        record = head[0][1] if len(head) == 1 and not isinstance(head[0], Fault) else {}
        if lists := [key for key, value in record.items() if isinstance(value, list)]:
            error.args = (f"{error} If {lists[0]!r} lists the records, give it as `field=`.",)
        raise
    return head, Columns(columns.text, unseen | columns.others)


def rows_of(objects: Iterable[Numbered], columns: Columns) -> Iterator[Row]:
    may_be_chat = columns.named_like_chats
    with_chat = {name: (name,) for name in BESIDE_CHATS} | columns.others
    for item in objects:
        if isinstance(item, Fault):
            yield item
            continue
        position, record = item
        if not isinstance(record, MAPPINGS):
            yield position, record, {}
            continue
        document = record_value(record, columns.text)
        paths = with_chat if may_be_chat or not isinstance(document, str) else columns.others
        yield position, document, paths and {k: record_value(record, p) for k, p in paths.items()}


def from_rows(
    rows: Iterable[Row], locate: Locate, names: Sequence[str] = (), strings_may_chat: bool = False
) -> Iterator[Item]:
    """Check rows one by one, and gather them into batches with the columns `names`."""
    held: list[tuple[int, Any, Mapping[str, Any]]] = []
    size, chats = 0, False

    def flush() -> Iterator[Records]:
        nonlocal held, size
        if held:
            positions, values, others = map(list, zip(*held, strict=True))
            present = [*names, *BESIDE_CHATS] if chats else names
            columns = {name: [each.get(name) for each in others] for name in present}
            documents = Chats(values, positions, locate) if chats else _strings_of(values)
            yield Records(documents, columns)
        held, size = [], 0

    for row in rows:
        if isinstance(row, Fault):
            yield from flush()
            yield row
            continue
        position, value, others = row
        document = _checked(value, strings_may_chat)
        if isinstance(document, Flaw):
            yield from flush()
            yield locate(position, *document)
            continue
        if document is not None and isinstance(document, bytes) == chats:
            yield from flush()
            chats = not chats
        held.append((position, document, others))
        size += len(str(document) if chats else document or b"")
        if others:
            size += sum(len(each) for each in others.values() if isinstance(each, str))
        if size >= BATCH_BYTES or len(held) >= BATCH_ROWS:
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


def _checked(value: Any, strings_may_chat: bool) -> Any:
    """A text's bytes, a chat, None, or a `Flaw`."""
    try:
        if isinstance(value, bytes):
            text = value.decode()
            return text if strings_may_chat and is_chat(text) else value
        if isinstance(value, str):
            return value if strings_may_chat and is_chat(value) else value.encode()
    except UnicodeEncodeError:
        return Flaw("the text has a lone surrogate, which is not a character")
    except UnicodeDecodeError:
        return NOT_UTF8
    if value is None or isinstance(value, Flaw) or is_chat(value):
        return value
    cause = f"{reprlib.repr(value)[:60]} is neither text nor a list of chat messages with roles"
    return Flaw(cause, "Check `column=`, and `field=` for JSON")
