"""All that leans on the internals of `datasets`. Without any of it, results are right but slower.

Its writer looks at every value of a first batch, in Python, which takes longer than tokenizing.
No supported way avoids that and also honours `remove_columns`. So `Dataset.map` is given a
subclass of its writer, which differs only for the columns that hfplug made.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from datasets import arrow_dataset

from hfplug.integrations.lazy import UnreadColumn, read
from hfplug.postprocess.lists import Column


def arrow_input(given: Any, name: str) -> Any:
    """The undecoded column behind a batch or row of the default format, if it is still unread."""
    if is_default_format(given) and name in given.keys_to_format:
        return given.pa_table.column(name)
    return None


def is_default_format(given: Any) -> bool:
    return isinstance(given, Mapping) and {"pa_table", "keys_to_format"} <= set(dir(given))


def hash_as(kind: type, describe: Callable[[Any], Any]) -> None:
    """Have fingerprints cover `describe(value)` in place of the pickle of a value of this type."""

    def save(pickler: Any, value: Any) -> None:
        pickler.save_reduce(tuple, ([describe(value)],), obj=value)

    with suppress(ImportError):
        from datasets.utils._dill import pklregister

        pklregister(kind)(save)


class EmptyRow(list[Any]):
    """Keeps its column's type, which `datasets` cannot infer if the first rows are all empty."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class _Converted(list[Any]):
    """Takes a list's way through the writer, but shows it one null to look at."""

    def __init__(self, array: Any) -> None:
        super().__init__([None])
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __arrow_array__(self, type: Any = None) -> Any:
        return self._array if type is None else self._array.cast(type)


def _converted(name: str, column: Any) -> Any:
    if type(column) is UnreadColumn and not column.is_read and column.name == name:
        return _Converted(column.to_arrow())
    column = read(column)
    array = column.to_arrow() if isinstance(column, Column) else None
    return column if array is None else _Converted(array)


class MapWriter(getattr(arrow_dataset, "ArrowWriter", object)):  # type: ignore[misc]
    def write_batch(self, batch_examples: Any, *args: Any, **kwargs: Any) -> Any:
        batch = {name: _converted(name, column) for name, column in batch_examples.items()}
        return super().write_batch(batch, *args, **kwargs)

    def write(self, example: Any, *args: Any, **kwargs: Any) -> Any:
        empty = {name: row.array for name, row in example.items() if _is_still_empty(row)}
        return super().write({**example, **empty} if empty else example, *args, **kwargs)


def _is_still_empty(row: Any) -> bool:
    return type(row) is EmptyRow and not row


arrow_dataset.ArrowWriter = MapWriter
