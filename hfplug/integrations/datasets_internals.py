"""All that leans on the internals of `datasets`. If they change, results are right but slower.

Its writer inspects every value of a first batch in Python, which takes longer than tokenizing, and
it needs each batch at once, which leaves the workers idle while it writes. No supported way avoids
these and also honours `remove_columns`. So `Dataset.map` is given a subclass of its writer, which
differs only once a batch holds a column of hfplug's. That is the only patch.
"""

import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset, Features, __version__, arrow_dataset, formatting
from datasets import table as tables

from hfplug.arrays.flat import Int64s
from hfplug.errors import FallbackWarning
from hfplug.integrations.lazy import UnreadColumn, read
from hfplug.postprocess.lists import Column

writer_is_open = ContextVar("writer_is_open", default=False)

# The writer stays two batches behind, or more while their pending text is little.
_QUEUED_BATCHES = range(2, 64)
_QUEUED_TEXT = 6 << 20
_SCALARS = {str, bytes, int, float, bool, type(None)}
# The types that `datasets` gives to the integers of columns with these names.
_NARROW_TYPES = {
    "input_ids": pa.int32(),
    **dict.fromkeys(["attention_mask", "special_tokens_mask", "token_type_ids"], pa.int8()),
}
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


class _QueuedBatch(NamedTuple):
    columns: dict[str, Any]
    options: dict[str, Any]
    pending_bytes: int


class MapWriter(getattr(arrow_dataset, "ArrowWriter", object)):  # type: ignore[misc]
    """Writes hfplug's columns from Arrow, a few batches behind so that the workers stay busy."""

    pa_writer: Any
    _num_examples: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._queue: deque[_QueuedBatch] = deque()

    def __enter__(self) -> Any:
        self._outer_is_open = writer_is_open.get()
        writer_is_open.set(True)
        return super().__enter__()

    def __exit__(self, *error: Any) -> Any:
        writer_is_open.set(self._outer_is_open)
        return super().__exit__(*error)

    def write_batch(self, batch_examples: Any, *args: Any, **options: Any) -> None:
        if args or not any(isinstance(r, UnreadColumn | Column) for r in batch_examples.values()):
            self._flush()
            super().write_batch(batch_examples, *args, **options)
            return
        _check_kept_columns(batch_examples)
        batch = {name: _snapshot(name, rows) for name, rows in batch_examples.items()}
        pending = max(getattr(rows, "pending_bytes", 0) for rows in batch_examples.values())
        self._queue.append(_QueuedBatch(batch, options, pending))
        # The user may change any other column later, and the first write settles the schema.
        may_wait = self.pa_writer is not None and all(map(_is_immutable, batch.values()))
        self._flush(keep=self._may_stay() if may_wait else 0)

    def write_table(self, *args: Any, **kwargs: Any) -> Any:
        self._flush()
        return super().write_table(*args, **kwargs)

    def finalize(self, *args: Any, **kwargs: Any) -> Any:
        self._flush()
        return super().finalize(*args, **kwargs)

    def write(self, example: Any, *args: Any, **kwargs: Any) -> Any:
        if any(type(row) in (EmptyRow, UnreadColumn) for row in example.values()):
            example = {
                name: row.array if type(row) is EmptyRow and not row else read(row)
                for name, row in example.items()
            }
        return super().write(example, *args, **kwargs)

    def _may_stay(self) -> int:
        """How many of the newest batches may stay in the queue."""
        count = text = 0
        for batch in reversed(self._queue):
            if not batch.pending_bytes or (text := text + batch.pending_bytes) > _QUEUED_TEXT:
                break
            count += 1
        return min(max(count, _QUEUED_BATCHES.start), _QUEUED_BATCHES.stop)

    def _flush(self, keep: int = 0) -> None:
        """If a write fails, so does the map, and the later batches are dropped."""
        queue, self._queue = self._queue, deque()  # the base class calls `write_table` meanwhile
        while len(queue) > keep:
            self._write_queued(queue.popleft())
        self._queue = queue

    def _write_queued(self, batch: _QueuedBatch) -> None:
        columns = {name: rows() if callable(rows) else rows for name, rows in batch.columns.items()}
        options = batch.options
        if self.pa_writer is not None and (table := _as_table(columns, self._schema)):
            # The base class would cast and measure it again, which rules on short rows.
            self.pa_writer.write_table(table.combine_chunks(), self.writer_batch_size)
            self._num_examples += len(table)
            return
        keeps_types = options.get("try_original_type", True)
        typed = {name: self._typed(name, rows, keeps_types) for name, rows in columns.items()}
        super().write_batch(typed, **options)

    def _typed(self, name: str, rows: Any, keeps_types: bool) -> Any:
        """A column with the type that the base class would infer from its Python lists."""
        if not isinstance(rows, pa.Array):
            return list(rows) if type(rows) is tuple else rows
        feature = (self._features or {}).get(name)
        if feature is not None and "json" in str(Features({name: feature}).type):
            return rows.to_pylist()  # JSON is written row by row
        if self.pa_writer is not None or not self.update_features:
            return rows  # the base class casts it to the file's type
        tries_old_type = feature is not None and keeps_types
        with suppress(TypeError, pa.ArrowException):
            if tries_old_type:
                return tables.cast_array_to_feature(rows, feature, False, False)
            return _cast_integers(rows, _NARROW_TYPES[name]) if name in _NARROW_TYPES else rows
        return _cast_integers(rows, pa.int64())


def _check_kept_columns(batch: dict[str, Any]) -> None:
    """Only input columns arrive as Arrow arrays."""
    kept = [name for name, rows in batch.items() if isinstance(rows, pa.ChunkedArray)]
    ours = [rows for rows in batch.values() if isinstance(rows, UnreadColumn | Column)]
    if kept and len(batch[kept[0]]) != len(ours[0]):
        raise pa.ArrowInvalid(_KEPT_COLUMNS.format(kept))


def _snapshot(name: str, rows: Any) -> Any:
    """Where that is cheap, the column in a form that no later change to `rows` can reach."""
    # Under another name, `datasets` would give the values another type.
    if type(rows) is UnreadColumn and not rows.is_read and rows.name == name:
        return rows.to_arrow
    rows = read(rows)
    if isinstance(rows, Column) and (array := rows.to_arrow()) is not None:
        return array
    return tuple(rows) if type(rows) is list and set(map(type, rows)) <= _SCALARS else rows


def _is_immutable(rows: Any) -> bool:
    return callable(rows) or isinstance(rows, tuple | pa.Array | pa.ChunkedArray)


def _as_table(columns: dict[str, Any], schema: Any) -> Any:
    """The batch as a table, if every column already has the type that the file needs."""
    types = {name: getattr(rows, "type", None) for name, rows in columns.items()}
    if types != dict(zip(schema.names, schema.types, strict=True)):
        return None
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)


def _cast_integers(rows: Any, integer: Any) -> Any:
    def retyped(kind: Any) -> Any:
        if pa.types.is_list(kind):
            return pa.list_(retyped(kind.value_type))
        return integer if pa.types.is_integer(kind) else kind

    return rows.cast(retyped(rows.type))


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
    if (writer := getattr(arrow_dataset, "ArrowWriter", None)) is None:
        return False
    arrow_dataset.ArrowWriter = MapWriter
    if not (is_known := _assumptions_hold()):
        arrow_dataset.ArrowWriter = writer
    return is_known


IS_KNOWN = _install()
if not IS_KNOWN:
    warnings.warn(
        f"hfplug does not know how datasets {__version__} works inside, so ids go to it as Python "
        "lists, which is right but slower. Upgrade hfplug.",
        FallbackWarning,
        stacklevel=1,
    )
