"""A batch as the real, mutable Python lists that transformers returns."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.arrays.flat import bounds_of
from hfplug.engine import lists as kernels
from hfplug.postprocess.batch import Batch, view

_SHARED_NUMBERS = 1 << 18  # covers the largest common vocabularies


class Column(list[Any]):
    """A list of rows that hands itself to Arrow faster than Arrow would read it.

    It keeps no buffer. The rows are read when Arrow asks, so every change to them counts.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __iter__(self) -> Iterator[Any]:
        """`datasets` looks at each value of a first batch for dicts, which is slower than encoding.

        If every value is plain, there is nothing for it to find.
        """
        if _called_by("find_mixed_struct_types_field_paths") and self._try_to_flatten() is not None:
            return iter(())
        return super().__iter__()

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        array = self._try_to_flatten() if type is None else None
        return pa.array(list(self), type) if array is None else array

    def _try_to_flatten(self) -> Any:
        try:
            return self._flatten() if self else None
        except (TypeError, OverflowError):  # the rows now hold something else
            return None

    def _flatten(self) -> Any:
        from hfplug.arrays.arrow import list_array

        bounds = bounds_of(map(len, self))
        # int64 is what Arrow would infer. `datasets` narrows it by the name of the column.
        return list_array(view(kernels.flatten_ints(self, int(bounds[-1]))), bounds)


class SpanColumn(Column):
    __slots__ = ()

    def _flatten(self) -> Any:
        from hfplug.postprocess.arrow import span_array

        bounds = bounds_of(map(len, self))
        return span_array(view(kernels.flatten_spans(self, int(bounds[-1]))), bounds)


def _called_by(function: str) -> bool:
    """Whether the method that asks was called from this function, or from a comprehension in it."""
    caller = sys._getframe(1).f_back
    return caller is not None and caller.f_code.co_qualname.partition(".")[0] == function


def to_lists(batch: Batch) -> dict[str, Any]:
    recipe = batch.recipe
    uniform = recipe.uniform if recipe.row_template and not recipe.options.padding else {}
    columns: dict[str, Any] = {}
    for name in recipe.options.columns:
        if name in ("length", "overflow_to_sample_mapping"):
            columns[name] = batch.per_row(name).tolist()
        else:
            kind = SpanColumn if name == "offset_mapping" else Column
            columns[name] = kind(kernels.seed_rows(len(batch.bounds) - 1, uniform.get(name)))

    bounds = vec[i64](batch.bounds)
    for name, rows in columns.items():
        if not isinstance(rows, Column):
            continue
        kernels.stretch(rows, bounds)
        if name == "offset_mapping":
            starts, ends = batch.spans()
            kernels.fill_spans(rows, vec[i32](starts), vec[i32](ends), _numbers())
        elif name not in uniform:
            values = batch.ids if name == "input_ids" else batch.mask(name).astype(np.int32)
            kernels.fill_ints(rows, vec[i32](values), _numbers())
    return columns


@cache
def _numbers() -> list[object]:
    return list(range(_SHARED_NUMBERS))
