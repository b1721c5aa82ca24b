"""The list columns that run beside the ids, and the copying of their values into blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hfplug.arrays.arrow import flat_array
from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.packing.options import PackOptions
from hfplug.packing.placement import Placement, kept_lengths, split_rows

IDS = "input_ids"
IGNORED_LABEL = -100  # the loss of a transformers model skips it
# The columns that say which ids are trained, each with its value for an id that is not.
LOSS_MASKS = {"labels": IGNORED_LABEL, "completion_mask": 0, "assistant_masks": 0}
NO_ROWS = pa.table({IDS: pa.array([], pa.list_(pa.int32()))})

_MASK = "attention_mask"
# Columns that have one value for each id by convention, so that leaving one out would be a fault.
_PER_TOKEN = ("labels", "_mask", "_masks", "token_type_ids", "position_ids")
_LONGEST_ROW = 2**31 - 1
_NULL = -1  # the length of a null row


class TokenColumns:
    """The columns of `table` that have one value for each id, less the rows' padding.

    `indices` picks and orders the rows. `names` are the columns to take, if they are settled.
    Errors count rows from `first_row`.
    """

    def __init__(
        self,
        table: pa.Table,
        indices: Int64s | None = None,
        names: Sequence[str] | None = None,
        first_row: int = 0,
    ) -> None:
        _check_columns(table)
        self._table, self._indices, self._first_row = table, indices, first_row
        self.lengths = self._lengths_of(IDS)
        if (nulls := np.flatnonzero(self.lengths == _NULL)).size:
            raise ValueError(f"{IDS} is null in row {first_row + nulls[0]}. Filter such rows out.")
        if self.lengths.max(initial=0) > _LONGEST_ROW:
            raise ValueError(f"A row may have up to {_LONGEST_ROW:,} ids. Split the longer ones.")
        self.names = list(names or filter(self._is_per_token, table.column_names))
        for name in self.names:
            if (differing := np.flatnonzero(self._lengths_of(name) != self.lengths)).size:
                raise ValueError(
                    f"In row {first_row + differing[0]}, {name!r} is not as long as {IDS}, so it "
                    "cannot be packed beside them. Mend the row, or remove the column."
                )
        self._columns = {name: _ListColumn(table[name]) for name in self.names}
        mask = self._columns.pop(_MASK, None)
        self._is_padded = mask is not None and mask.holds_zero()
        if mask and self._is_padded:
            self._remove_padding(mask)

    def _picked(self, per_row: Any) -> Any:
        return per_row if self._indices is None else per_row[self._indices]

    def _stored_rows(self, rows: Int64s) -> Int64s:
        return rows if self._indices is None else self._indices[rows]

    def _lengths_of(self, name: str) -> Int64s:
        if name not in self._table.column_names or not _is_list(self._table[name].type):
            return np.full(len(self.lengths), _NULL)
        lengths = pc.list_value_length(self._table[name]).fill_null(_NULL).to_numpy()
        return np.asarray(self._picked(lengths), np.int64)

    def _is_per_token(self, name: str) -> bool:
        """Whether it is so by its name, or is as long as the ids in most rows."""
        kind = self._table[name].type
        if not _is_list(kind) or name == IDS or name.endswith(_PER_TOKEN):
            return _is_list(kind)
        matches = self._lengths_of(name) == self.lengths
        if matches.all():
            return True
        matches = matches[self.lengths > 0]
        # Where just half of the rows match, numbers count as per token, and tags or names do not.
        is_number = pa.types.is_primitive(kind.value_type)
        return bool(2 * matches.sum() + is_number > max(len(matches), 1))

    def _remove_padding(self, mask: "_ListColumn") -> None:
        starts, ends, counts = mask.nonzero_spans()
        if (holes := np.flatnonzero(self._picked(ends - starts != counts))).size:
            raise ValueError(
                f"In row {self._first_row + holes[0]}, {_MASK} hides ids in the middle, and a "
                "block has no mask. Remove those ids, or the column."
            )
        self.lengths = self._picked(counts)
        for column in self._columns.values():
            column.starts = column.starts + starts

    def kept_lengths(self, options: PackOptions, before: int = 0) -> Int64s:
        """How many ids of each row are packed, if `before` ids go ahead of them."""
        if options.overflow is None:
            self._refuse_masked(split_rows(self.lengths, options, before), options)
        return kept_lengths(self.lengths, options, self._first_row)

    def _refuse_masked(self, rows: Int64s, options: PackOptions) -> None:
        for name, masked in LOSS_MASKS.items():
            if name not in self._columns:
                continue
            # No model predicts a row's first id, so a mask there marks no question.
            parts = self._columns[name].slices(self._stored_rows(rows), 1, self.lengths[rows] - 1)
            for row, part in zip(rows.tolist(), parts, strict=True):
                if masked not in np.asarray(part):
                    continue
                size = options.block_size
                is_long = self.lengths[row] > size
                raise ValueError(
                    f"Row {self._first_row + row} has {self.lengths[row]:,} ids, and does not fit "
                    f"{'a' if is_long else 'the rest of its'} block of {size:,}. Its {name} mask a "
                    "part of it, so splitting it could part an answer from its question. "
                    + (
                        'Raise block_size, or pass overflow="truncate", "drop" or "split".'
                        if is_long
                        else 'Pass strategy="best-fit" to keep it whole, or overflow="split".'
                    )
                )

    def first_values(self, lengths: Int64s) -> pa.Table:
        """Each row, cut to that length."""
        if self._indices is None and not self._is_padded and (lengths == self.lengths).all():
            return self._table.select(list(self._columns))
        rows, sizes = np.arange(len(lengths)), lengths.astype(np.int32)
        return self.sequences(Placement(rows, np.zeros_like(sizes), sizes, rows))

    def sequences(self, placement: Placement) -> pa.Table:
        """A row for each sequence."""
        return _table_of(self._gather(placement), bounds_of(placement.lengths))

    def blocks(self, placement: Placement, return_position_ids: bool = True) -> pa.Table:
        """A row for each block. No sequence is trained to predict the start of the next."""
        firsts = bounds_of(placement.lengths)
        values = self._gather(placement)
        if "labels" in values:
            values["labels"] = _ignoring(values["labels"], np.delete(firsts, placement.bounds))
        if return_position_ids:
            positions = np.arange(firsts[-1], dtype=np.int32)
            positions -= firsts[:-1].astype(np.int32).repeat(placement.lengths)
            values["position_ids"] = flat_array(positions)
        lengths = _lists(flat_array(placement.lengths), placement.bounds)
        return _table_of(values, firsts[placement.bounds]).append_column("seq_lengths", lengths)

    def _gather(self, placement: Placement) -> dict[str, pa.Array]:
        rows = self._stored_rows(placement.rows)
        return {name: column.gather(rows, placement) for name, column in self._columns.items()}


class _ListColumn:
    """Arrow's own `take` would first join the chunks, and so read the whole column into memory."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        chunks = column.chunks or [pa.array([], column.type)]
        self._first_rows = bounds_of(map(len, chunks))
        self._chunks = chunks
        self.starts = np.concatenate([_starts_of(chunk) for chunk in chunks])
        self._values: list[Any] = [chunk.values for chunk in chunks]
        kind = column.type.value_type
        self._is_numeric = (pa.types.is_integer(kind) or pa.types.is_floating(kind)) and not any(
            values.null_count for values in self._values
        )
        if self._is_numeric:  # numpy slices several times as fast as Arrow
            self._values = [values.to_numpy() for values in self._values]

    def slices(self, rows: Int64s, starts: Any, lengths: Any) -> list[Any]:
        """For each row, a view of that many values from that index on."""
        chunks = np.searchsorted(self._first_rows, rows, "right") - 1
        starts = self.starts[rows] + starts
        spans = zip(chunks.tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True)
        values = self._values
        return [values[chunk][start:stop] for chunk, start, stop in spans]

    def gather(self, rows: Int64s, placement: Placement) -> pa.Array:
        parts = self.slices(rows, placement.starts, placement.lengths) or [self._values[0][:0]]
        return flat_array(np.concatenate(parts)) if self._is_numeric else pa.concat_arrays(parts)

    def holds_zero(self) -> bool:
        return not all(np.asarray(chunk.flatten()).all() for chunk in self._chunks)

    def nonzero_spans(self) -> Any:
        """For each row: where its values other than 0 start, where they end, and their number."""
        spans = []
        for chunk in self._chunks:
            bounds = bounds_of(pc.list_value_length(chunk).fill_null(0).to_numpy())
            found = np.append(np.flatnonzero(np.asarray(chunk.flatten())), bounds[-1])
            edges = np.searchsorted(found, bounds)
            counts = np.diff(edges)
            span = np.stack([found[edges[:-1]], found[edges[1:] - 1] + 1]) - bounds[:-1]
            spans.append(np.vstack([span * (counts > 0), counts]))
        return np.hstack(spans)


def _ignoring(labels: pa.Array, places: Int64s) -> pa.Array:
    if not pa.types.is_integer(labels.type):
        return labels
    if pa.types.is_unsigned_integer(labels.type):
        labels = labels.cast(pa.int64())
    is_ignored = np.zeros(len(labels), bool)
    is_ignored[places] = True
    return pc.if_else(is_ignored, pa.scalar(IGNORED_LABEL, labels.type), labels)


def _table_of(values: dict[str, pa.Array], bounds: Int64s) -> pa.Table:
    return pa.table({name: _lists(own, bounds) for name, own in values.items()})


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
