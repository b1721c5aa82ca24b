"""The list columns that run beside the ids, and the copying of their values into blocks."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hfplug.arrays.arrow import flat_array
from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.packing.placement import Placement

IDS = "input_ids"
# Columns that have one value for each id by convention, so that leaving one out would be a fault.
_PER_TOKEN = ("labels", "_mask", "_masks", "token_type_ids", "position_ids")
_LONGEST_ROW = 2**31 - 1
_ROWS_LOOKED_AT = 100
_NULL = -1  # the length of a null row


class TokenColumns:
    """The columns of `table` that have one value for each id. No value is read until it is copied.

    `indices` picks and orders the rows. `names` are the columns to take, if they are settled.
    """

    def __init__(
        self,
        table: pa.Table,
        indices: Int64s | None = None,
        names: Sequence[str] | None = None,
        first_row: int = 0,
    ) -> None:
        _check_columns(table)
        self._table, self._indices = table, indices
        self.lengths = self._lengths_of(IDS)
        if (nulls := np.flatnonzero(self.lengths == _NULL)).size:
            raise ValueError(f"{IDS} is null in row {first_row + nulls[0]}. Filter such rows out.")
        lists = [field.name for field in table.schema if _is_list(field.type)]
        if self.lengths.max(initial=0) > _LONGEST_ROW:
            raise ValueError(f"A row may have up to {_LONGEST_ROW:,} ids. Split the longer ones.")
        self._columns: dict[str, _ListColumn] = {}
        for name in names or lists:
            differing = np.flatnonzero(self._lengths_of(name) != self.lengths)
            if not differing.size:
                self._columns[name] = _ListColumn(table[name])
            elif names or name.endswith(_PER_TOKEN):
                raise ValueError(
                    f"In row {first_row + differing[0]}, {name!r} is not as long as {IDS}, so it "
                    "cannot be packed beside them. Mend the row, or remove the column."
                )
        self.names = list(self._columns)

    def _lengths_of(self, name: str) -> Int64s:
        if name not in self._table.column_names or not _is_list(self._table[name].type):
            return np.full(len(self.lengths), _NULL)
        lengths = pc.list_value_length(self._table[name]).fill_null(_NULL).to_numpy()
        picked = lengths if self._indices is None else lengths[self._indices]
        return np.asarray(picked, np.int64)

    def warn_of_padding(self) -> None:
        """Look at the first rows alone: padding is on all or none of them."""
        if "attention_mask" not in self._columns:
            return
        lengths = self.lengths[:_ROWS_LOOKED_AT].astype(np.int32)
        rows = np.arange(len(lengths))
        first = Placement(rows, np.zeros_like(lengths), lengths, rows)
        if 0 in pc.unique(pc.list_flatten(self.sequences(first)["attention_mask"])).to_pylist():
            warnings.warn(
                "These rows are padded, and their padding is packed like any other id. Tokenize "
                "them without padding.",
                stacklevel=4,
            )

    def sequences(self, placement: Placement) -> pa.Table:
        """A row for each sequence."""
        return pa.table(self._gather(placement, bounds_of(placement.lengths)))

    def blocks(self, placement: Placement, return_position_ids: bool) -> pa.Table:
        """A row for each block."""
        firsts = bounds_of(placement.lengths)
        bounds = firsts[placement.bounds]
        columns = self._gather(placement, bounds)
        columns["seq_lengths"] = _lists(flat_array(placement.lengths), placement.bounds)
        if return_position_ids:
            positions = np.arange(firsts[-1], dtype=np.int32)
            positions -= firsts[:-1].astype(np.int32).repeat(placement.lengths)
            columns["position_ids"] = _lists(flat_array(positions), bounds)
        return pa.table(columns)

    def _gather(self, placement: Placement, bounds: Int64s) -> dict[str, pa.Array]:
        rows = placement.rows if self._indices is None else self._indices[placement.rows]
        return {
            name: _lists(column.gather(rows, placement), bounds)
            for name, column in self._columns.items()
        }


class _ListColumn:
    """Arrow's own `take` would first join the chunks, and so read the whole column into memory."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        chunks = column.chunks or [pa.array([], column.type)]
        self._first_rows = bounds_of(map(len, chunks))
        self._starts = np.concatenate([_starts_of(chunk) for chunk in chunks])
        self._values: list[Any] = [chunk.values for chunk in chunks]
        kind = column.type.value_type
        self._is_numeric = (pa.types.is_integer(kind) or pa.types.is_floating(kind)) and not any(
            values.null_count for values in self._values
        )
        if self._is_numeric:  # numpy slices several times as fast as Arrow
            self._values = [values.to_numpy() for values in self._values]

    def gather(self, rows: Int64s, placement: Placement) -> pa.Array:
        chunks = np.searchsorted(self._first_rows, rows, "right") - 1
        starts = self._starts[rows] + placement.starts
        spans = zip(
            chunks.tolist(), starts.tolist(), (starts + placement.lengths).tolist(), strict=True
        )
        values = self._values
        parts = [values[chunk][start:stop] for chunk, start, stop in spans] or [values[0][:0]]
        return flat_array(np.concatenate(parts)) if self._is_numeric else pa.concat_arrays(parts)


def _check_columns(table: pa.Table) -> None:
    if IDS not in table.column_names or not _is_list(table[IDS].type):
        raise ValueError(
            f"pack needs a column {IDS} with a list of ids in each row, and the columns are "
            f"{table.column_names}. Map hfplug.tokenize_fn or hfplug.chat_fn first."
        )
    if "seq_lengths" in table.column_names:
        raise ValueError(
            "These rows are packed already: they have seq_lengths. Pack the rows that they came "
            "from, or remove that column to take each block as one sequence."
        )


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _starts_of(chunk: pa.Array) -> Any:
    """Where each row starts in `chunk.values`."""
    if pa.types.is_fixed_size_list(chunk.type):
        return (chunk.offset + np.arange(len(chunk))) * chunk.type.list_size
    return chunk.offsets.to_numpy()[:-1] if len(chunk) else np.zeros(0, np.int32)


def _lists(values: pa.Array, bounds: Int64s) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), values)
