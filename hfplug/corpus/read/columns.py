"""Find the wanted columns among those that a source has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from hfplug.corpus.read.options import ReadOptions
from hfplug.errors import SourceError

ColumnPath = tuple[str, ...]  # a column's name, then the names of the fields to go down through
_NAMES_SHOWN = 20


def match(wanted: str, paths: Sequence[ColumnPath]) -> ColumnPath | None:
    """The column spelled exactly so, or else the one that differs only in case and padding."""
    for spelling in (str, lambda name: name.strip().casefold()):
        found = [path for path in paths if spelling(".".join(path)) == spelling(wanted)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def find_columns(name: str, options: ReadOptions, paths: Iterable[ColumnPath]) -> list[ColumnPath]:
    """The paths of `options.columns` in the source called `name`."""
    known = list(paths)
    found = []
    for wanted, flag in zip(options.columns, ("--column", "--group-by"), strict=False):
        path = match(wanted, known)
        if path is None:
            raise missing_column(name, wanted, flag, known)
        found.append(path)
    return found


def missing_column(name: str, wanted: str, flag: str, paths: Sequence[ColumnPath]) -> SourceError:
    names = [".".join(path) for path in paths]
    alike = sum(other.strip().casefold() == wanted.strip().casefold() for other in names)
    listed = ", ".join(repr(other[:60]) for other in names[:_NAMES_SHOWN]) or "none"
    return SourceError(
        f"{name} has {'more than one' if alike > 1 else 'no'} column {wanted!r}. Its columns: "
        f"{listed}{', ...' * (len(names) > _NAMES_SHOWN)}. Choose one with {flag}."
    )


def schema_paths(fields: Iterable[pa.Field]) -> Iterator[ColumnPath]:
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *path) for path in schema_paths(field.type))


def record_paths(record: Mapping[str, Any]) -> Iterator[ColumnPath]:
    for key, value in record.items():
        yield (str(key),)
        if isinstance(value, Mapping):
            yield from ((str(key), *path) for path in record_paths(value))


def arrow_column(table: pa.Table | pa.RecordBatch, path: ColumnPath) -> pa.Array:
    column = table.column(path[0])
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    return column


def record_value(record: Any, path: ColumnPath) -> Any:
    for name in path:
        record = record.get(name) if isinstance(record, Mapping) else None
    return record
