"""Encoded documents on their way to a file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.arrow import flat_array, list_array
from hfplug.arrays.flat import Int32s, Int64s, Rows, bounds_of

Flags = NDArray[np.bool_]
IGNORED_LABEL = -100


@dataclass(frozen=True)
class TokenBatch:
    """If the last row is `unfinished`, the next batch's first row continues it."""

    rows: Rows
    unfinished: bool = False
    mask: Flags | None = None  # for each id, whether it is a label
    held_out: Flags | None = None  # for each row, whether it is for validation
    kept: pa.RecordBatch | None = None  # for each row, the columns copied from the source

    @classmethod
    def flat(cls, ids: Int32s, mask: Flags | None = None) -> "TokenBatch":
        """Ids whose rows are not known, as one row."""
        return cls(Rows(ids, bounds_of([len(ids)])), mask=mask)

    @classmethod
    def joined(cls, batches: Sequence["TokenBatch"]) -> "TokenBatch":
        """The ids and labels of all their rows."""
        ids = np.concatenate([batch.rows.ids for batch in batches])
        bounds = bounds_of(np.concatenate([batch.lengths for batch in batches]))
        masks = [batch.mask for batch in batches if batch.mask is not None]
        return cls(Rows(ids, bounds), mask=np.concatenate(masks) if masks else None)

    @property
    def lengths(self) -> Int64s:
        return np.diff(self.rows.bounds)

    def ending_with(self, eos_id: int, *, again: bool = False) -> "TokenBatch":
        """With this id, which is no label, after each row that lacks it, or `again` after all."""
        lengths, ends = self.lengths, self.rows.bounds[1:]
        lacking = np.ones(len(lengths), np.bool_)
        if not again:
            lacking[lengths > 0] = self.rows.ids[ends[lengths > 0] - 1] != eos_id
        rows = Rows(np.insert(self.rows.ids, ends[lacking], eos_id), bounds_of(lengths + lacking))
        mask = None if self.mask is None else np.insert(self.mask, ends[lacking], False)
        return replace(self, rows=rows, mask=mask)

    def truncated(self, limit: int) -> "TokenBatch":
        lengths = self.lengths
        kept = np.arange(len(self.rows.ids)) - self.rows.bounds[:-1].repeat(lengths) < limit
        rows = Rows(self.rows.ids[kept], bounds_of(np.minimum(lengths, limit)))
        return replace(self, rows=rows, mask=None if self.mask is None else self.mask[kept])

    def where(self, chosen: Flags) -> "TokenBatch":
        return self if chosen.all() else self.take(np.flatnonzero(chosen))

    def model_inputs(self) -> dict[str, pa.Array]:
        ids, bounds = self.rows.ids, self.rows.bounds
        columns = {"input_ids": list_array(ids, bounds)}
        if self.mask is not None:
            columns["labels"] = list_array(np.where(self.mask, ids, IGNORED_LABEL), bounds)
        return columns

    def take(self, indices: Int64s) -> "TokenBatch":
        return self.from_arrow(self.to_arrow().take(flat_array(indices)))

    def to_arrow(self, *, narrow: bool = False) -> pa.RecordBatch:
        """Each row's ids are one binary value: Arrow moves those whole, but lists id by id."""
        name, dtype = ("narrow_ids", np.uint16) if narrow else ("ids", np.int32)
        columns = {name: _binary(self.rows.ids.astype(dtype, copy=False), self.rows.bounds)}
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
        stored = np.dtype(np.uint16 if names[0] == "narrow_ids" else np.int32)
        bounds = np.frombuffer(table[0].buffers()[1], np.int64, len(table) + 1) // stored.itemsize

        def values(name: str, dtype: Any, count: int) -> Any:
            if name not in names:
                return None
            return np.frombuffer(table[name].buffers()[-1] or b"", dtype, count)

        return cls(
            Rows(values(names[0], stored, bounds[-1]).astype(np.int32, copy=False), bounds),
            mask=values("mask", np.bool_, bounds[-1]),
            held_out=values("held_out", np.bool_, len(table)),
            kept=pa.RecordBatch.from_struct_array(table["kept"]) if "kept" in names else None,
        )


def rows_of(lists: pa.Array) -> Rows:
    """A view of lists of int32. Arrow's own `to_numpy` would import pandas."""
    bounds = np.from_dlpack(lists.offsets).astype(np.int64)
    values = lists.flatten()
    ids = np.frombuffer(values.buffers()[1] or b"", np.int32, len(values), 4 * values.offset)
    return Rows(ids, bounds - bounds[0])


def recut(batches: Iterable[TokenBatch], lengths: Int64s) -> Iterator[TokenBatch]:
    """The same ids and labels, in rows of these lengths."""
    bounds = bounds_of(lengths)
    held: list[TokenBatch] = []
    row = seen = 0
    for batch in batches:
        held.append(batch)
        seen += len(batch.rows.ids)
        if (stop := int(bounds.searchsorted(seen, "right")) - 1) > row:
            whole, own = TokenBatch.joined(held), bounds[row : stop + 1] - bounds[row]
            ids, rest = np.split(whole.rows.ids, own[-1:])
            masks = (None, None) if whole.mask is None else np.split(whole.mask, own[-1:])
            yield TokenBatch(Rows(ids, own), mask=masks[0])
            held, row = [TokenBatch.flat(rest, masks[1])], stop


def _binary(values: NDArray[Any], bounds: Int64s) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
