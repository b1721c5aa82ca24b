"""All that leans on the internals of `datasets`. If they change, results are right but slower.

Its writer looks at every value of a first batch, in Python, which takes longer than tokenizing,
it writes each batch while the workers have nothing to do, and in memory it copies the result again
and again as that grows. No supported way avoids these and also honours `remove_columns`. So
`Dataset.map` is given a subclass of its writer, which differs only once a batch holds a column of
hfplug's, and a reader that knows that writer's split streams.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import pyarrow as pa
from datasets import Dataset, __version__, arrow_dataset, formatting
from datasets import table as tables

from hfplug.arrays.flat import Int64s
from hfplug.errors import FallbackWarning
from hfplug.integrations.late_write import LateWrites
from hfplug.integrations.lazy import UnreadColumn, read
from hfplug.integrations.split_stream import SplitStream, read_whole
from hfplug.postprocess.lists import Column

_SCALARS = {str, bytes, int, float, bool, type(None)}
_KEPT_COLUMNS = (
    "The rows that this function gives are not the rows that it was given, so the old columns {} "
    "do not belong beside them. Map it with remove_columns=ds.column_names."
)


def is_default_format(given: Any) -> bool:
    """Whether this is a batch or row that `Dataset.map` decodes only as it is read."""
    return IS_KNOWN and isinstance(given, Mapping) and hasattr(given, "keys_to_format")


def is_default_row(given: Any) -> bool:
    return type(given).__name__ == "LazyRow"


def arrow_input(given: Any, name: str) -> Any:
    """The undecoded column behind a batch or row of the default format, if it is still unread."""
    if is_default_format(given) and name in given.keys_to_format:
        return given.pa_table.column(name)
    return None


def table_and_indices(dataset: Any) -> tuple[Any, Int64s | None]:
    """A dataset's stored table, and its rows among those if it was shuffled or filtered."""
    if "_indices" not in vars(dataset):
        return dataset.flatten_indices().data.table, None
    indices = vars(dataset)["_indices"]
    rows = None if indices is None else indices.column(0).to_numpy().astype("int64")
    return dataset.data.table, rows


def hash_as(kind: type, describe: Callable[[Any], Any]) -> None:
    """Have fingerprints cover `describe(value)`, or the usual pickle where that is None."""

    def save(pickler: Any, value: Any) -> None:
        described = describe(value)
        reduced = (
            value.__reduce_ex__(pickler.proto) if described is None else (tuple, ([described],))
        )
        pickler.save_reduce(*reduced, obj=value)

    with suppress(ImportError):
        from datasets.utils._dill import pklregister

        pklregister(kind)(save)


class EmptyRow(list[Any]):
    """Keeps its column's type, which `datasets` cannot infer if the first rows are all empty."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class MapWriter(getattr(arrow_dataset, "ArrowWriter", object)):  # type: ignore[misc]
    """Batches may wait to be written until the workers have later ones. All writes keep order."""

    pa_writer: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._late = LateWrites()
        self._rest: SplitStream | None = None

    def write_batch(self, batch_examples: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = any(isinstance(rows, UnreadColumn | Column) for rows in batch_examples.values())
        if not is_ours or self.pa_writer is None:  # the first write settles the schema
            self._late.finish()
        if not is_ours:
            return super().write_batch(batch_examples, *args, **kwargs)
        _check_kept_columns(batch_examples)
        as_json = {field.name for field in self.schema if "json" in str(field.type)}
        batch = {
            name: read(rows) if name in as_json else _converted(name, rows)  # JSON is made by row
            for name, rows in batch_examples.items()
        }
        if not all(
            isinstance(rows, _Converted | tuple | pa.ChunkedArray) for rows in batch.values()
        ):
            self._late.finish()
            return self._write_converted(batch, args, kwargs)  # the user may change these later
        return self._late.put_off(partial(self._write_converted, batch, args, kwargs))

    def _write_converted(self, batch: dict[str, Any], args: Any, kwargs: Any) -> None:
        has_begun = self.pa_writer is not None
        if has_begun and not self._rest and isinstance(self.stream, pa.BufferOutputStream):
            self.pa_writer = self._rest = SplitStream(self.stream, self._schema)
        if has_begun and (table := _finished_table(batch, self.schema)):
            super().write_table(table)
        else:
            lists = {n: list(rows) if type(rows) is tuple else rows for n, rows in batch.items()}
            super().write_batch(lists, *args, **kwargs)

    def write_table(self, *args: Any, **kwargs: Any) -> Any:
        self._late.finish()
        return super().write_table(*args, **kwargs)

    def finalize(self, *args: Any, **kwargs: Any) -> Any:
        self._late.finish()
        return super().finalize(*args, **kwargs)

    def write(self, example: Any, *args: Any, **kwargs: Any) -> Any:
        if any(type(row) in (EmptyRow, UnreadColumn) for row in example.values()):
            example = {
                name: row.array if type(row) is EmptyRow and not row else read(row)
                for name, row in example.items()
            }
        return super().write(example, *args, **kwargs)


def _check_kept_columns(batch: dict[str, Any]) -> None:
    """The columns that `Dataset.map` keeps are in Arrow, as no function's may be."""
    kept = [name for name, rows in batch.items() if isinstance(rows, pa.ChunkedArray)]
    ours = [rows for rows in batch.values() if isinstance(rows, UnreadColumn | Column)]
    if kept and len(batch[kept[0]]) != len(ours[0]):
        raise pa.ArrowInvalid(_KEPT_COLUMNS.format(kept))
    if kept and any(getattr(rows, "rows_changed", False) for rows in ours):
        warnings.warn(_KEPT_COLUMNS.format(kept), stacklevel=1)


class _Converted(list[Any]):
    """Takes a list's way through the writer, but shows it one null to look at."""

    def __init__(self, size: int, to_arrow: Callable[[], Any]) -> None:
        super().__init__([None])
        self._size, self.to_arrow = size, cache(to_arrow)

    def __len__(self) -> int:
        return self._size

    def __arrow_array__(self, type: Any = None) -> Any:
        return self.to_arrow() if type is None else self.to_arrow().cast(type)


def _converted(name: str, rows: Any) -> Any:
    """Where that is cheap, a column in a form that no later change to `rows` can reach."""
    # Under another name, `datasets` would give the values another type.
    if type(rows) is UnreadColumn and not rows.is_read and rows.name == name:
        return _Converted(len(rows), rows.to_arrow)
    rows = read(rows)
    if isinstance(rows, Column) and (array := rows.to_arrow()) is not None:
        return _Converted(len(array), lambda: array)
    return tuple(rows) if type(rows) is list and set(map(type, rows)) <= _SCALARS else rows


def _finished_table(batch: dict[str, Any], schema: Any) -> Any:
    """The batch as a table, if every column already has the type that the file needs."""
    arrays = {
        name: rows.to_arrow() if type(rows) is _Converted else rows for name, rows in batch.items()
    }
    if not all(isinstance(array, pa.Array | pa.ChunkedArray) for array in arrays.values()):
        return None
    if {name: array.type for name, array in arrays.items()} != {f.name: f.type for f in schema}:
        return None
    return pa.Table.from_arrays([arrays[name] for name in schema.names], schema=schema)


def _assumptions_hold() -> bool:
    """Take a small table through each of the ways above."""
    table = pa.table({"a": [[1], [2, 3]]})
    try:
        formatter = formatting.get_formatter(None, lazy=True)
        batch, row = formatter.format_batch(table), formatter.format_row(table)
        *_, (_, _, mapped) = Dataset._map_single(
            shard=Dataset(pa.concat_tables([table] * 3), fingerprint="probe"),
            function=lambda given: {"a": Column(given["a"])},
            batched=True,
            batch_size=len(table),
            new_fingerprint="mapped",
        )
        return bool(
            (batch.pa_table, batch.keys_to_format) == (table, {"a"})
            and (is_default_row(row), is_default_row(batch)) == (True, False)
            and mapped.data["a"].to_pylist() == batch["a"] * 3
        )
    except Exception:  # an unknown version may fail in any way
        return False


def _install() -> bool:
    writer = getattr(arrow_dataset, "ArrowWriter", None)
    reader = getattr(tables, "_in_memory_arrow_table_from_buffer", None)
    if writer is None or reader is None:
        return False
    arrow_dataset.ArrowWriter = MapWriter
    tables._in_memory_arrow_table_from_buffer = partial(read_whole, reader)
    if not (is_known := _assumptions_hold()):
        arrow_dataset.ArrowWriter, tables._in_memory_arrow_table_from_buffer = writer, reader
    return is_known


IS_KNOWN = _install()
if not IS_KNOWN:
    warnings.warn(
        f"hfplug does not know how datasets {__version__} works inside, so ids go to it as Python "
        "lists, which is right but slower. Upgrade hfplug.",
        FallbackWarning,
        stacklevel=1,
    )
