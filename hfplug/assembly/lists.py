"""A batch as the real, mutable Python lists that transformers returns."""

from functools import cache
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.assembly.batch import Batch, view
from hfplug.buffers import bounds_of
from hfplug.engine import lists as kernels

_SHARED_NUMBERS = 1 << 18  # covers the largest common vocabularies


class Column(list[Any]):
    """A list of rows that hands itself to Arrow faster than Arrow would read it.

    It keeps no buffer. The rows are read when Arrow asks, so every change to them counts.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        try:
            if type is None and self:
                return self._flatten()
        except (TypeError, OverflowError):  # the rows now hold something else
            pass
        return pa.array(list(self), type)

    def _flatten(self) -> Any:
        from hfplug.outputs import list_array

        bounds = bounds_of(map(len, self))
        # int64 is what Arrow would infer. `datasets` narrows it by the name of the column.
        return list_array(view(kernels.flatten_ints(self, int(bounds[-1]))), bounds)


class SpanColumn(Column):
    __slots__ = ()

    def _flatten(self) -> Any:
        from hfplug.assembly.arrow import span_array

        bounds = bounds_of(map(len, self))
        return span_array(view(kernels.flatten_spans(self, int(bounds[-1]))), bounds)


def to_lists(batch: Batch) -> dict[str, Any]:
    bounds = vec[i64](batch.bounds)
    columns: dict[str, Any] = {}
    for name in batch.recipe.options.columns:
        if name == "input_ids":
            columns[name] = Column(kernels.int_rows(vec[i32](batch.ids), bounds, _numbers()))
        elif name == "offset_mapping":
            starts, ends = (vec[i32](values) for values in batch.spans())
            columns[name] = SpanColumn(kernels.span_rows(starts, ends, bounds, _numbers()))
        elif name in batch.recipe.masks:
            columns[name] = _mask_rows(batch, name, bounds)
        else:
            columns[name] = batch.per_row(name).tolist()
    return columns


def _mask_rows(batch: Batch, name: str, bounds: vec[i64]) -> Column:
    recipe = batch.recipe
    if recipe.frame and not recipe.options.padding and name in recipe.uniform:
        one = [recipe.uniform[name]]
        return Column([one * length for length in np.diff(batch.bounds).tolist()])
    values = vec[i32](batch.mask(name).astype(np.int32))
    return Column(kernels.int_rows(values, bounds, _numbers()))


@cache
def _numbers() -> list[object]:
    return list(range(_SHARED_NUMBERS))
