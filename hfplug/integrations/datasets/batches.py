"""Read a column from, and add columns to, whatever kind of batch a map function is given."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from hfplug.arrays.flat import Int64s
from hfplug.inputs.containers import is_instance
from hfplug.integrations.datasets.map_internals import CallingMap, calling_map
from hfplug.integrations.datasets_internals import (
    IS_KNOWN,
    EmptyRow,
    arrow_input,
    is_default_format,
    is_default_row,
)
from hfplug.integrations.lazy import LazyColumns, UnreadColumn
from hfplug.parallel.batch.pending import Pending
from hfplug.postprocess.arrow import PendingColumn
from hfplug.postprocess.lists import Column, SpanColumn, array_rows

Columns = dict[str, Any]  # Arrow arrays of one length, by name
_SPANS = pa.list_(pa.list_(pa.int64()))


def is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)


def is_lazy_frame(given: Any) -> bool:
    return is_instance(given, "polars", "LazyFrame")


def map_lazy_frame(function: Callable[[Any], Any], frame: Any) -> Any:
    """A Polars `LazyFrame` that applies `function` to each batch when it is collected."""
    return frame.map_batches(
        function,
        schema=function(frame.clear().collect()).schema,
        # Polars cuts batches by the number of cores, and blocks must not depend on that.
        streamable=getattr(function, "keeps_rows", True),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


class MapBatch:
    """An Arrow table, a data frame, a mapping of columns or one row of them, or a bare column.

    `datasets` passes a bare column, or one value of it, when given `input_columns`.
    """

    def __init__(
        self, given: Any, column: str, is_row: Callable[[Any], bool] = is_one_value
    ) -> None:
        """`is_row` tells a single row from a batch by what `column` holds, if that exists."""
        self.given = given
        self._main_column = column
        self._is_lazy = is_default_format(given)
        self.names: list[str] | None = None  # None for a bare column
        if isinstance(given, pa.Table | pa.RecordBatch):
            self.names = given.column_names
        elif isinstance(given, Mapping) or hasattr(given, "columns"):
            self.names = list(getattr(given, "columns", given))
        if self._is_lazy:
            self.is_row = is_default_row(given)
        else:
            self.is_row = (self.names is None or column in self.names) and is_row(self._get(column))

    @property
    def takes_pending_columns(self) -> bool:
        return not self.is_row and self._goes_to_writer

    @cached_property
    def _map(self) -> CallingMap | None:
        return calling_map()

    @property
    def _goes_to_writer(self) -> bool:
        """Whether `Dataset.map` takes the new columns as a mapping, and so as Arrow arrays."""
        if self._is_lazy:
            return True
        is_mapping = self.names is None or isinstance(self.given, Mapping)
        return is_mapping and IS_KNOWN and self._returns_to_dataset

    @property
    def _returns_to_dataset(self) -> bool:
        """Whether `Dataset.map` writes the result before any code of the user's can see it."""
        return self._map is not None and self._map.is_direct and not self._map.is_stream

    @property
    def kept_names(self) -> list[str]:
        """The columns of the batch, less the `remove_columns` of the map that gave it."""
        removed = self._map.removed if self._map else []
        return [name for name in self.names or () if name not in removed]

    def column(self, name: str) -> Any:
        """The values of a column, one a row. They stay in Arrow if they came in Arrow."""
        if (array := arrow_input(self.given, name)) is not None:
            return array
        return [self._get(name)] if self.is_row else self._get(name)

    def with_columns(self, columns: Columns, keep_inputs: bool = True) -> Any:
        """What the map function returns to add `columns`.

        A mapping is merged with the inputs by the caller. A table or frame replaces them, so it
        holds them too, unless `keep_inputs` is false.
        """
        if self.is_row:
            return {name: self._python_row(array) for name, array in columns.items()}
        if _is_table(self.given):
            return self._as_table(self.given, columns, keep_inputs)
        if not keep_inputs and self._map and self._map.is_stream and self._map.is_direct:
            # A stream of `datasets` 3 does not compare the lengths of old and new columns.
            sizes = {len(column) for column in columns.values()}
            if sizes != {len(self.column(self._main_column))}:
                self.refuse_old_columns(columns)
        return self._as_mapping(columns)

    def with_rows(self, origins: Int64s, columns: Columns) -> Any:
        """What the map function returns when its row i comes from row `origins[i]` of the batch.

        The other columns go with their rows, but for those in the map's `remove_columns`.
        """
        given = self.given
        if self.names is None:
            return self.with_columns(columns, keep_inputs=False)
        names = [name for name in self.kept_names if name not in columns]
        if _is_table(given):
            if not names:
                return self._as_table(given, columns, keep_inputs=False)
            # A replaced column keeps its place, but its old values are not repeated.
            order = [name for name in self.names if name in names or name in columns]
            table = self._as_table(_take(_select(given, names), origins), columns, keep_inputs=True)
            return _select(table, list(dict.fromkeys([*order, *columns])))
        kept = {name: _take(self.column(name), origins) for name in names}
        in_arrow = {name: kept.pop(name) for name in names if isinstance(kept[name], pa.Array)}
        added = self._as_mapping(columns | in_arrow)
        added.update(kept)
        return added

    def old_columns(self, new: Iterable[str]) -> list[str]:
        """The input columns that the map will put beside the new ones."""
        if self._map is None or _is_table(self.given):
            return []
        return [name for name in self._map.kept if name not in new]

    def refuse_old_columns(self, new: Iterable[str]) -> None:
        """For a function whose row i does not come from row i of the batch."""
        if old := self.old_columns(new):
            raise ValueError(
                "The rows that this function gives are not the rows that it was given, so the old "
                f"columns {old} do not belong beside them. Add them to the map's remove_columns."
            )

    def _as_table(self, table: Any, columns: Columns, keep_inputs: bool) -> Any:
        if isinstance(table, pa.Table | pa.RecordBatch):
            return _extend_table(table, columns) if keep_inputs else pa.table(columns)
        if isinstance(table, pd.DataFrame):
            # Arrow types need no copy, but pandas cannot read them back from Parquet.
            types = pd.ArrowDtype if self._returns_to_dataset else None
            added = pa.table(columns).to_pandas(types_mapper=types)
            return table.assign(**added.set_axis(table.index)) if keep_inputs else added
        added = type(table)(pa.table(columns))  # polars
        return table.with_columns(added) if keep_inputs else added

    def _as_mapping(self, columns: Columns) -> Any:
        if self._goes_to_writer:
            return _NewColumns({name: _unread(name, array) for name, array in columns.items()})
        return {name: python_column(array) for name, array in columns.items()}

    def _python_row(self, array: Any) -> Any:
        if not _holds_integers(array):
            row = array[0].as_py()
        elif self._is_lazy:
            row = array.flatten().to_numpy().tolist()
        else:
            row = python_column(array)[0]
        return EmptyRow(array) if row == [] else row

    def _get(self, name: str) -> Any:
        if self.names is None:
            if name == self._main_column:
                return self.given
            raise ValueError(
                f"This function also reads the column {name!r}, but was given one bare column. "
                "Map it without input_columns."
            )
        if name not in self.names:
            raise ValueError(
                f"There is no column {name!r}. Pass the name of one that exists: {self.names}."
            )
        return self.given[name]


class _NewColumns(LazyColumns):
    def __or__(self, other: Any) -> Any:
        return {**self.data, **other}

    def __ror__(self, other: Any) -> Any:
        return {**other, **self.data}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)


def _unread(name: str, column: Any) -> UnreadColumn:
    if not isinstance(column, PendingColumn):
        column = PendingColumn(name, len(column), Pending.of({name: column}))
    unread = UnreadColumn(
        name, column.size, lambda: python_column(column.result(), keeps_arrays=False), column.result
    )
    unread.pending_bytes = column.columns.nbytes
    return unread


def python_column(array: Any, keeps_arrays: bool = True) -> Any:
    """The rows as Python values. Lists keep their Arrow type even if every row is empty.

    With `keeps_arrays`, rows of integers are quick to make tensors of.
    """
    if array.type == _SPANS:
        return SpanColumn(array.to_pylist())
    if not _holds_integers(array):
        return array.to_pylist()
    if not len(array):
        return Column()
    values, offsets = array.flatten().to_numpy(), array.offsets.to_numpy()
    bounds = offsets - offsets[0]
    if keeps_arrays:
        return array_rows(values, bounds)
    numbers = values.tolist()
    return Column(numbers[start:end] for start, end in pairwise(bounds.tolist()))


def _holds_integers(array: Any) -> bool:
    is_list = pa.types.is_list(array.type) and pa.types.is_integer(array.type.value_type)
    return bool(is_list and not array.null_count and not array.values.null_count)


def _is_table(given: Any) -> bool:
    return isinstance(given, pa.Table | pa.RecordBatch | pd.DataFrame) or is_instance(
        given, "polars", "DataFrame"
    )


def _select(table: Any, names: list[str]) -> Any:
    return table.select(names) if isinstance(table, pa.Table | pa.RecordBatch) else table[names]


def _take(values: Any, rows: Int64s) -> Any:
    """Those rows of a column, table or data frame of any library."""
    if isinstance(values, pa.ChunkedArray):
        return values.take(rows).combine_chunks()
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    if hasattr(values, "iloc"):
        return values.iloc[rows].reset_index(drop=True)
    return values.take(rows) if isinstance(values, pa.Table | pa.RecordBatch) else values[rows]


def _extend_table(table: Any, columns: Columns) -> Any:
    for name, array in columns.items():
        at = table.schema.get_field_index(name)
        table = table.append_column(name, array) if at < 0 else table.set_column(at, name, array)
    return table
