"""The types in which kept columns are shuffled and stored."""

import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.errors import SourceError


def refuse_unstorable(types: dict[str, pa.DataType]) -> None:
    for name, kind in types.items():
        try:
            pq.ParquetWriter(pa.BufferOutputStream(), pa.schema({name: _plain(kind)})).close()
        except pa.ArrowException:
            raise SourceError(
                f"Parquet cannot hold column {name!r}, of type {kind}. Cast it to another type, "
                "or take it from `keep=`."
            ) from None


def without_views(kept: pa.RecordBatch) -> pa.RecordBatch:
    """Polars stores strings and bytes as views, whose rows Arrow cannot reorder."""
    schema = pa.schema(map(_plain_field, kept.schema))
    return kept if schema == kept.schema else kept.cast(schema)


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(_plain(field.type))


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if pa.types.is_map(kind):
        return pa.map_(_plain_field(kind.key_field), _plain_field(kind.item_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain_field(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind
