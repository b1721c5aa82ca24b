"""Read a column from, and add columns to, whatever kind of batch a map function is given."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from datasets.formatting.formatting import LazyDict, LazyRow

from hfplug.integrations.datasets.lazy_columns import Columns, LazyColumns, python_column


class Batch:
    """An Arrow table, a data frame, a mapping of columns or one row of them, or a bare column.

    `datasets` passes a bare column, or one value of it, when given `input_columns`.
    """

    def __init__(self, given: Any, column: str) -> None:
        """`column` holds one text a row, which tells a single row from a batch."""
        self._given = given
        self._main_column = column
        if isinstance(given, LazyDict):
            self.is_row = isinstance(given, LazyRow)
        else:
            self.is_row = _is_one_value(self._look_up(column))

    def column(self, name: str) -> Any:
        """The values of a column, one a row. They stay in Arrow if they came in Arrow."""
        given = self._given
        if isinstance(given, LazyDict) and name in given.keys_to_format:
            return given.pa_table.column(name)
        values = self._look_up(name)
        return [values] if self.is_row else values

    def with_columns(self, columns: Columns, keep_inputs: bool = True) -> Any:
        """What the map function returns to add `columns`.

        A mapping is merged with the inputs by the caller. A table or frame replaces them, so it
        holds them too, unless `keep_inputs` is false.
        """
        given = self._given
        if isinstance(given, LazyDict):
            return LazyColumns(given, columns).for_dataset()
        if isinstance(given, pa.Table | pa.RecordBatch):
            return _extend_table(given, columns) if keep_inputs else pa.table(columns)
        if hasattr(given, "with_columns"):  # polars
            added = type(given)(pa.table(columns))
            return given.with_columns(added) if keep_inputs else added
        if isinstance(given, pd.DataFrame):
            added = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
            return given.assign(**added.set_axis(given.index)) if keep_inputs else added
        return {name: python_column(array, self.is_row) for name, array in columns.items()}

    def _look_up(self, name: str) -> Any:
        given = self._given
        if isinstance(given, pa.Table | pa.RecordBatch):
            names = given.column_names
        elif isinstance(given, Mapping) or hasattr(given, "columns"):
            names = list(getattr(given, "columns", given))
        elif name == self._main_column:
            return given
        else:
            raise ValueError(
                f"This function also reads the column {name!r}, but was given one bare column. "
                "Map it without input_columns."
            )
        if name not in names:
            raise ValueError(
                f"There is no column {name!r}. Pass the name of one that exists: {names}."
            )
        return given[name]


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)


def _extend_table(table: Any, columns: Columns) -> Any:
    for name, array in columns.items():
        at = table.schema.get_field_index(name)
        table = table.append_column(name, array) if at < 0 else table.set_column(at, name, array)
    return table
