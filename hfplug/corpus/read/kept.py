"""Columns beside the documents: as the labels of groups, or kept under one schema."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from hfplug.corpus.read.arrays import STRINGS, Values, as_python
from hfplug.errors import SourceError

_UNFIT = (pa.ArrowException, OverflowError, UnicodeError)


def labels(values: Values) -> pa.Array:
    """Values as strings, the same whichever format held them."""
    if isinstance(values, list) or not _can_be_encoded(values.type):
        return pa.array(map(_label, as_python(values)), pa.string())
    if values.type in STRINGS:
        return values.cast(pa.string())
    encoded = values.dictionary_encode()
    return labels(encoded.dictionary.to_pylist()).take(encoded.indices)


def _can_be_encoded(kind: pa.DataType) -> bool:
    return kind in STRINGS or pa.types.is_dictionary(kind) or pa.types.is_integer(kind)


def _label(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return str(value).encode(errors="backslashreplace").decode()


@dataclass
class Kept:
    """The columns to keep. All the parts of a corpus share one, so that their types agree."""

    names: tuple[str, ...]
    types: dict[str, pa.DataType] = field(default_factory=dict)

    def settle(self, samples: Sequence[Mapping[str, Values]]) -> None:
        """Choose for each column a type that holds all its samples."""
        self.types = {name: _common_type([each[name] for each in samples]) for name in self.names}

    def batch(self, source: str, columns: Mapping[str, Values]) -> pa.RecordBatch:
        if not self.types:
            self.settle([columns])
        arrays = {}
        for name, kind in self.types.items():
            if (array := _as_type(columns[name], kind)) is None:
                raise SourceError(
                    f"{source}: column {name!r} holds {_typed(columns[name]).type} here, but "
                    f"{kind} in the first records, and the output can have only one type. Store "
                    "it in one type, or name single fields of it, such as meta.url, in `keep=`."
                )
            arrays[name] = array
        return pa.record_batch(arrays)


def _typed(values: Values) -> pa.Array:
    if not isinstance(values, list):
        is_encoded = pa.types.is_dictionary(values.type)
        values = values.dictionary_decode() if is_encoded else values
        return values.cast(pa.string()) if values.type == pa.string_view() else values
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:  # Arrow would take True for 1.0
        for kind in (None, pa.uint64()):  # the second for 64-bit hashes
            with suppress(*_UNFIT):
                return pa.array(values, kind)
    return labels(values)


def _common_type(samples: list[Values]) -> pa.DataType:
    arrays = list(map(_typed, samples))
    kinds = list(dict.fromkeys(a.type for a in arrays if a.null_count < len(a)))
    if set(kinds) == {pa.int64(), pa.uint64()}:
        return _typed([value for sample in samples for value in as_python(sample)]).type
    with suppress(pa.ArrowException, ValueError):
        schemas = [pa.schema({"": kind}) for kind in kinds or [a.type for a in arrays]]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        # Parquet has no empty struct, and a later value would not fit a column of nulls.
        if kind != pa.null() and "struct<>" not in str(kind):
            return kind
    return pa.string()


def _as_type(values: Values, kind: pa.DataType) -> pa.Array | None:
    """The same values in that type, or None if any would change."""
    if kind in STRINGS:
        return labels(values).cast(kind)
    array = _typed(values)
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    with suppress(*_UNFIT):
        schemas = [pa.schema({"": kind}), pa.schema({"": array.type})]
        if pa.unify_schemas(schemas, promote_options="permissive") == schemas[0]:
            return pa.array(values, kind) if isinstance(values, list) else array.cast(kind)
    with suppress(*_UNFIT):
        if not pa.types.is_nested(kind) and (cast := array.cast(kind)).cast(array.type) == array:
            return cast
    return None
