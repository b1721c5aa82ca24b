"""Hand Arrow columns to `Dataset.map` under its default format, and real lists to anyone else.

`Dataset.map` keeps the other columns and honours `remove_columns` only if it is returned a mapping
of lists. But it unpacks a `LazyDict` through the `data` attribute, where other code goes through
`__getitem__`. So `data` holds stand-ins that only Arrow can read, and `__getitem__` replaces a
stand-in with the real list.
"""

from collections import UserDict
from itertools import pairwise
from typing import Any, Self

import pyarrow as pa
from datasets.formatting.formatting import LazyDict, LazyRow

from hfplug.postprocess.lists import Column, SpanColumn

Columns = dict[str, Any]  # Arrow arrays of one length, by name


class _StandIn(list[Any]):
    """Passes for a list. It iterates as one null, so `datasets` inspects none of its rows."""

    def __init__(self, array: Any) -> None:
        super().__init__([None])
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __arrow_array__(self, type: Any = None) -> Any:
        return self.array if type is None else self.array.cast(type)


def python_column(array: Any, is_row: bool) -> Any:
    """The rows of `array` as plain Python values, or its only row."""
    if is_row:
        return python_column(array, is_row=False)[0]
    if not pa.types.is_list(array.type):
        return array.to_pylist()
    # These lists know their Arrow type even if every row is empty, as a first batch's may be.
    if not pa.types.is_integer(array.type.value_type):
        return SpanColumn(array.to_pylist())
    values = array.values.to_numpy().tolist()
    return Column(values[start:end] for start, end in pairwise(array.offsets.to_pylist()))


class LazyColumns(LazyDict):  # type: ignore[misc]
    """New columns, each of which becomes a Python list if it is read."""

    def __init__(self, inputs: Any, columns: Columns) -> None:
        self._input_names = frozenset(inputs.pa_table.column_names)
        self._is_row = isinstance(inputs, LazyRow)
        self._unread = dict(columns)
        # For a single row, `datasets` takes an Arrow array of length one as it is.
        self.data = {
            name: array if self._is_row else _StandIn(array) for name, array in columns.items()
        }
        self.keys_to_format: set[str] = set()

    def for_dataset(self) -> Self:
        """Become an ordinary mapping if a key is also the name of an input column.

        From a `LazyDict`, `remove_columns` would remove the new column along with the old.
        """
        if not self._input_names.isdisjoint(self.data):
            self._format_all()
            self.__class__ = UserDict  # type: ignore[assignment]
        return self

    def __getitem__(self, name: str) -> Any:
        if name in self._unread:
            self.data[name] = python_column(self._unread.pop(name), self._is_row)
        return self.data[name]

    def __setitem__(self, name: str, values: Any) -> None:
        self._unread.pop(name, None)
        self.data[name] = values
        self.for_dataset()

    def __delitem__(self, name: str) -> None:
        self._unread.pop(name, None)
        del self.data[name]

    def __or__(self, other: Any) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[str, Any]:
        return {**other, **self}

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __copy__(self) -> Any:
        self._format_all()  # so that the two share their lists, as copies of a dict do
        return super().__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _format_all(self) -> None:
        for name in list(self._unread):
            self[name]
