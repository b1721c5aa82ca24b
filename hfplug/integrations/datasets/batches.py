"""Read a column from, and add columns to, whatever kind of batch a map function is given."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from hfplug.integrations.datasets_internals import (
    EmptyRow,
    arrow_input,
    is_default_format,
    is_default_row,
)
from hfplug.integrations.lazy import LazyColumns, UnreadColumn
from hfplug.postprocess.arrow import LateColumn
from hfplug.postprocess.lists import Column, SpanColumn

Columns = dict[str, Any]  # Arrow arrays of one length, by name
_SPANS = pa.list_(pa.list_(pa.int64()))


def is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)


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
        self.rows_changed = False  # a function sets it if its row i is not about row i of these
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
    def takes_late_columns(self) -> bool:
        return self._is_lazy and not self.is_row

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
        given = self.given
        if self.is_row:
            return {name: _python_row(array) for name, array in columns.items()}
        if self._is_lazy:
            return _NewColumns({name: self._unread(name, array) for name, array in columns.items()})
        if isinstance(given, pa.Table | pa.RecordBatch):
            return _extend_table(given, columns) if keep_inputs else pa.table(columns)
        if hasattr(given, "with_columns"):  # polars
            added = type(given)(pa.table(columns))
            return given.with_columns(added) if keep_inputs else added
        if isinstance(given, pd.DataFrame):
            added = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
            return given.assign(**added.set_axis(given.index)) if keep_inputs else added
        return {name: self._marked(python_column(array)) for name, array in columns.items()}

    def _unread(self, name: str, column: Any) -> Any:
        def to_arrow() -> Any:
            return column.to_arrow() if isinstance(column, LateColumn) else column

        def to_list() -> Any:
            return self._marked(python_column(to_arrow()))

        return self._marked(UnreadColumn(name, len(column), to_list, to_arrow))

    def _marked(self, rows: Any) -> Any:
        """Only the writer sees which old columns are kept, so it is told that none should be."""
        if self.rows_changed and type(rows) is not list:
            rows.rows_changed = True
        return rows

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


def python_column(array: Any) -> Any:
    """The rows as Python values. Lists keep their Arrow type even if every row is empty."""
    if array.type == _SPANS:
        return SpanColumn(array.to_pylist())
    if not _holds_integers(array):
        return array.to_pylist()
    values = array.values.to_numpy().tolist()
    return Column(values[start:end] for start, end in pairwise(array.offsets.to_pylist()))


def _python_row(array: Any) -> Any:
    row = array.flatten().to_numpy().tolist() if _holds_integers(array) else array[0].as_py()
    return EmptyRow(array) if row == [] else row


def _holds_integers(array: Any) -> bool:
    is_list = pa.types.is_list(array.type) and pa.types.is_integer(array.type.value_type)
    return bool(is_list and not array.null_count and not array.values.null_count)


def _extend_table(table: Any, columns: Columns) -> Any:
    for name, array in columns.items():
        at = table.schema.get_field_index(name)
        table = table.append_column(name, array) if at < 0 else table.set_column(at, name, array)
    return table
