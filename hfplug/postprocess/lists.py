"""A batch as the real, mutable Python lists that transformers returns."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.engine import lists as kernels
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, TemplatedBatch, view

_SHARED_NUMBERS = 1 << 18  # covers the largest common vocabularies
_LOWEST_SHARED = -100  # the label that is not trained


class Column(list[Any]):
    """A list of rows that hands itself to Arrow faster than Arrow would read it.

    It keeps no buffer. The rows are read when Arrow asks, so every change to them counts.
    """

    # Only a plain list lets a subclass on the right, such as an unread column, compare itself.
    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __ne__(self, other: object) -> bool:
        return list(self) != other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        array = self.to_arrow() if type is None else None
        return pa.array(list(self), type) if array is None else array

    def to_arrow(self) -> Any:
        """The array that Arrow would infer, or None if the rows now hold something else."""
        try:
            return self._flatten(bounds_of(map(len, self))) if self else None
        except (TypeError, OverflowError):
            return None

    def _flatten(self, bounds: Any) -> Any:
        from hfplug.arrays.arrow import list_array

        return list_array(view(kernels.flatten_ints(self, int(bounds[-1]))), bounds)


class SpanColumn(Column):
    def _flatten(self, bounds: Any) -> Any:
        from hfplug.postprocess.arrow import span_array

        return span_array(view(kernels.flatten_spans(self, int(bounds[-1]))), bounds)


class _PythonValues(np.ndarray[Any, Any]):
    """To apply features, `datasets` makes a list of a row's array, which must hold plain ints."""

    def __iter__(self) -> Iterator[Any]:
        values: list[Any] = self.tolist()
        return iter(values)


class ArrayRow(list[Any]):
    """A list of integers that also keeps them as an array, until it is changed.

    To make a tensor of a row, `datasets` takes its `__array__`. Without one, it makes a tensor of
    each single value.
    """

    __slots__ = ("array",)
    array: NDArray[Any] | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = getattr(self, "array", None)
        if array is not None and len(array) == len(self):
            array = np.array(array, dtype or np.int64)
        else:
            array = np.array(list(self), dtype) if self else np.zeros(0, dtype or np.int64)
        return array.view(_PythonValues)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def _dropping_the_array(change: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: ArrayRow, /, *args: Any, **kwargs: Any) -> Any:
        self.array = None
        return change(self, *args, **kwargs)

    return method


for _name in (
    *("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"),
    *("__delitem__", "__iadd__", "__imul__", "__setitem__"),
):
    setattr(ArrayRow, _name, _dropping_the_array(getattr(list, _name)))


def array_rows(values: NDArray[Any], bounds: Int64s) -> Column:
    """Row i holds the integers `values[bounds[i]:bounds[i + 1]]`."""
    arrays = [values[start:end].copy() for start, end in pairwise(bounds.tolist())]
    if values.min(initial=0) < _LOWEST_SHARED or values.max(initial=0) >= _SHARED_NUMBERS:
        rows = Column(ArrayRow(array.tolist()) for array in arrays)
    else:
        rows = Column(ArrayRow((0,)) for _ in arrays)
        for row, array in zip(rows, arrays, strict=True):
            list.__imul__(row, len(array))
        kernels.fill_ints(rows, vec[i32](np.asarray(values, np.int32)), _signed_numbers())
    for row, array in zip(rows, arrays, strict=True):
        row.array = array  # a view would keep the whole batch in memory
    return rows


def to_lists(batch: EncodedBatch, names: tuple[str, ...]) -> dict[str, Any]:
    uniform = batch.spec.uniform if isinstance(batch, TemplatedBatch) else {}
    columns: dict[str, Any] = {}
    for name in names:
        if name in PER_ROW:
            columns[name] = batch.column(name).tolist()
        else:
            kind = SpanColumn if name == "offset_mapping" else Column
            columns[name] = kind(kernels.seed_rows(len(batch), uniform.get(name)))

    bounds = vec[i64](batch.bounds)
    for name, rows in columns.items():
        if name in PER_ROW:
            continue
        kernels.stretch(rows, bounds)
        if name == "offset_mapping":
            starts, ends = batch.spans()
            kernels.fill_spans(rows, vec[i32](starts), vec[i32](ends), _numbers())
        elif name not in uniform:
            kernels.fill_ints(rows, vec[i32](np.asarray(batch.column(name), np.int32)), _numbers())
    return columns


@cache
def _numbers() -> list[object]:
    return list(range(_SHARED_NUMBERS))


@cache
def _signed_numbers() -> list[object]:
    """A negative index counts from the end, so it too finds its own number."""
    return [*_numbers(), *range(_LOWEST_SHARED, 0)]
