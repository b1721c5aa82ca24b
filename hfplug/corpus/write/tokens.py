"""Encoded documents on their way to a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.arrow import flat_array
from hfplug.arrays.flat import Int64s, Rows

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class TokenBatch:
    """If the last row is `unfinished`, the next batch's first row continues it."""

    rows: Rows
    unfinished: bool = False
    mask: Flags | None = None  # for each id, whether it is a label
    held_out: Flags | None = None  # for each row, whether it is for validation
    kept: pa.RecordBatch | None = None  # for each row, the columns copied from the source

    def take(self, indices: Int64s) -> "TokenBatch":
        return self.from_arrow(self.to_arrow().take(flat_array(indices)))

    def to_arrow(self) -> pa.RecordBatch:
        """Each row's ids are one binary value: Arrow moves those whole, but lists id by id."""
        columns = {"ids": _binary(self.rows.ids, self.rows.bounds)}
        if self.mask is not None:
            columns["mask"] = _binary(self.mask, self.rows.bounds)
        if self.held_out is not None:
            columns["held_out"] = flat_array(self.held_out.view(np.uint8))
        if self.kept is not None:
            columns["kept"] = self.kept.to_struct_array()
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    @classmethod
    def from_arrow(cls, table: pa.RecordBatch) -> "TokenBatch":
        """`table` must not be a slice."""
        names = table.schema.names
        bounds = np.frombuffer(table["ids"].buffers()[1], np.int64, len(table) + 1) // 4

        def values(name: str, dtype: Any, count: int) -> Any:
            if name not in names:
                return None
            return np.frombuffer(table[name].buffers()[-1] or b"", dtype, count)

        return cls(
            Rows(values("ids", np.int32, bounds[-1]), bounds),
            mask=values("mask", np.bool_, bounds[-1]),
            held_out=values("held_out", np.bool_, len(table)),
            kept=pa.RecordBatch.from_struct_array(table["kept"]) if "kept" in names else None,
        )


def _binary(values: NDArray[Any], bounds: Int64s) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
