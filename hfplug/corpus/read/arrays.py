"""Arrow columns: build them, look inside them, and measure their rows."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import bounds_of

Values: TypeAlias = pa.Array | list[Any]  # a column, typed or as Python objects
ColumnPath = tuple[str, ...]  # a column's name, then the names of the fields to go down through

STRINGS = (pa.string(), pa.large_string())
VIEWS = (pa.string_view(), pa.binary_view())


def string_array(values: Sequence[bytes | None]) -> pa.Array:
    """Unlike `pyarrow.array`, this does not import pandas, which is slow to load."""
    present = None
    if None in values:
        present = np.packbits([value is not None for value in values], bitorder="little")
        values = [value or b"" for value in values]
    texts: Any = values
    buffers = [present, bounds_of(map(len, texts)), b"".join(texts)]
    return pa.Array.from_buffers(
        pa.large_string(), len(texts), [None if b is None else pa.py_buffer(b) for b in buffers]
    )


def is_valid(array: pa.Array) -> bool:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def is_json(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"


def as_python(values: Values) -> list[Any]:
    """With JSON parsed."""
    if isinstance(values, list):
        return values
    if not is_json(values.type):
        return list(values.to_pylist())
    return [text and _parsed(text) for text in values.storage.to_pylist()]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def stored_column(
    table: pa.Table | pa.RecordBatch, path: ColumnPath
) -> tuple[pa.Array, ColumnPath]:
    """The column at `path`. If that leads into a JSON column, also the rest of the path."""
    column, rest = table.column(path[0]), path[1:]
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    while rest and pa.types.is_struct(column.type):
        column, rest = column.flatten()[column.type.get_field_index(rest[0])], rest[1:]
    return column, rest


def offsets_of(strings: pa.Array) -> Any:
    width = np.int32 if strings.type in (pa.string(), pa.binary()) else np.int64
    offsets = np.frombuffer(strings.buffers()[1], width, strings.offset + len(strings) + 1)
    return offsets[strings.offset :]


def row_sizes(column: pa.Array) -> Any:
    """The bytes of each row once it is decoded, or their mean if that is costly to know."""
    if not len(column):
        return np.zeros(0, np.int64)
    if column.type in (*STRINGS, pa.binary(), pa.large_binary()):
        return np.diff(offsets_of(column))
    if column.type in VIEWS:  # each view takes 16 bytes, and starts with its length
        return np.frombuffer(column.buffers()[1], np.uint32)[::4][column.offset :][: len(column)]
    if pa.types.is_dictionary(column.type) and len(column.dictionary):
        return row_sizes(column.dictionary)[column.indices.fill_null(0).to_numpy()]
    return np.full(len(column), column.nbytes // len(column))
