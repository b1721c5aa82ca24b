"""A batch as the real, mutable Python lists that transformers returns."""

from functools import cache
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.arrays.flat import bounds_of
from hfplug.engine import lists as kernels
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, TemplatedBatch, view

_SHARED_NUMBERS = 1 << 18  # covers the largest common vocabularies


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
