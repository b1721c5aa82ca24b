"""From Arrow tables to records."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from hfplug.chat import is_chat
from hfplug.corpus.progress import Advance
from hfplug.corpus.read.columns import (
    BESIDE_CHATS,
    ColumnPath,
    Columns,
    Wanted,
    match,
    record_paths,
    record_value,
)
from hfplug.corpus.read.faults import by_row
from hfplug.corpus.read.records import (
    Chats,
    Item,
    Records,
    Values,
    from_rows,
)
from hfplug.corpus.read.sizes import STRINGS, VIEWS, row_sizes, slices
from hfplug.errors import SourceError

_CAST_TO_TEXT = (*VIEWS, pa.binary(), pa.large_binary(), pa.null())


def _is_json(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"


def _fields(fields: Iterable[pa.Field]) -> Iterator[tuple[ColumnPath, pa.DataType]]:
    for field in fields:
        yield (field.name,), field.type
        if pa.types.is_struct(field.type):
            yield from (((field.name, *path), kind) for path, kind in _fields(field.type))


def find_columns(schema: pa.Schema, wanted: Wanted) -> Columns:
    fields = list(_fields(schema))
    paths = [path for path, _ in fields]
    # No schema lists what is inside a JSON column, so any field may be there.
    for path, kind in fields:
        for steps in (name.split(".") for name in {wanted.text, *wanted.others} if _is_json(kind)):
            if len(steps) > len(path) and match(".".join(steps[: len(path)]), [path]):
                paths.append((*path, *steps[len(path) :]))
    columns = wanted.find(paths)
    if columns.named_like_chats or dict(fields).get(columns.text) not in STRINGS:
        beside = {name: (name,) for name in BESIDE_CHATS if name in schema.names}
        return replace(columns, others=beside | columns.others)
    return columns


def stored_path(schema: pa.Schema, path: ColumnPath) -> ColumnPath:
    """The path up to the JSON column that it goes into, if any."""
    return max((each for each, _ in _fields(schema) if each == path[: len(each)]), key=len)


def stored_column(table: pa.Table | pa.RecordBatch, path: ColumnPath) -> pa.Array:
    column = table.column(path[0])
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    for name in path[1:]:
        if pa.types.is_struct(column.type):
            column = column.flatten()[column.type.get_field_index(name)]
    return column


def as_python(values: Values) -> list[Any]:
    """With JSON parsed."""
    if isinstance(values, list):
        return values
    if not _is_json(values.type):
        return list(values.to_pylist())
    return [text and _parsed(text) for text in values.storage.to_pylist()]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _column(table: Any, name: str, path: ColumnPath, check: Wanted | None) -> Values:
    column = stored_column(table, path)
    outer = stored_path(table.schema, path) if _is_json(column.type) else path
    if not (inner := path[len(outer) :]):
        return column
    records = as_python(column)
    if check:
        mappings = (record for record in records if isinstance(record, dict))
        known = {(*outer, *p): None for each in mappings for p in record_paths(each, len(inner))}
        if known and path not in known:
            raise check.missing(name, list(known))
    return [record_value(record, inner) for record in records]


def from_arrow(
    tables: Iterable[Any], wanted: Wanted, columns: Columns, row: int, advance: Advance
) -> Iterator[Item]:
    """Read tables or record batches whose first row is number `row`."""
    for table in tables:
        check = None if row else wanted  # a mistyped field of a JSON column shows at the start
        documents = _column(table, wanted.text, columns.text, check)
        others = {name: _column(table, name, path, check) for name, path in columns.others.items()}
        if isinstance(documents, list) or _is_json(documents.type):
            yield from _by_value(as_python(documents), others, row, wanted, columns)
            advance(stored_column(table, columns.text).nbytes)
        else:
            sizes = row_sizes(documents)
            for start, stop in slices(sizes):
                beside = {name: values[start:stop] for name, values in others.items()}
                yield from _typed(documents[start:stop], beside, row + start, wanted, columns)
                advance(int(sizes[start:stop].sum()))
        row += len(table)


def _typed(
    documents: pa.Array, others: dict[str, Values], row: int, wanted: Wanted, columns: Columns
) -> Iterable[Item]:
    if pa.types.is_dictionary(documents.type):
        documents = documents.dictionary_decode()
    if hasattr(documents.type, "value_type"):
        if not is_chat(next((each.as_py() for each in documents if each.is_valid), [])):
            return _by_value(documents.to_pylist(), others, row, wanted, columns)
        chats = Chats(documents, range(row, row + len(documents)), by_row(wanted.source))
        return [Records(chats, others)]
    if documents.type in _CAST_TO_TEXT:
        documents = documents.cast(pa.large_binary()).view(pa.large_string())
    if documents.type not in STRINGS:
        raise SourceError(
            f"{wanted.source}: column {'.'.join(columns.text)!r} holds {documents.type}, not text "
            "or chat messages. Choose another with `column=`."
        )
    if is_plain_text(documents, columns):
        return [Records(documents, others)]
    documents = documents.cast(pa.large_binary())
    documents.validate(full=True)  # raises if the fault is in the offsets, and not the text
    return _by_value(documents.to_pylist(), others, row, wanted, columns)


def _by_value(
    values: list[Any], others: dict[str, Values], row: int, wanted: Wanted, columns: Columns
) -> Iterator[Item]:
    """Check the documents one by one. The other columns keep their types."""
    rows = ((row + index, value, {"": index}) for index, value in enumerate(values))
    for item in from_rows(rows, by_row(wanted.source), [""], columns.named_like_chats):
        if isinstance(item, Records):
            own = slice(item.columns[""][0], item.columns[""][-1] + 1)
            item = replace(item, columns={name: each[own] for name, each in others.items()})
        yield item


def is_valid(strings: pa.Array) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def is_plain_text(strings: pa.Array, columns: Columns) -> bool:
    """Whether the strings are valid, and none can be a chat in JSON."""
    if not is_valid(strings):
        return False
    if not columns.named_like_chats:
        return True
    import pyarrow.compute as pc

    return not pc.any(pc.match_substring_regex(strings, r'^\s*\[\s*["{]')).as_py()
