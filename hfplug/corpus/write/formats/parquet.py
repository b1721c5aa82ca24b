"""Parquet with the column `input_ids`, then `labels` and the kept columns if there are any."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.arrays.flat import Int64s, Rows, bounds_of
from hfplug.corpus.write.formats.base import Span, Writer, WriterOptions, with_suffix
from hfplug.corpus.write.tokens import IGNORED_LABEL, TokenBatch, rows_of

_GROUP_VALUES = 1 << 20  # a row group ends with the row that reaches this many ids and rows
_GROUP_BYTES = 32 << 20  # or sooner, if its kept columns are large


class ParquetWriter(Writer):
    format = "parquet"
    appends_eos = False
    has_columns = True
    compressions = ("zstd", "none")
    longest_row = 2**31 - 1 - _GROUP_VALUES

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        super().__init__(stem, options)
        self._writer: pq.ParquetWriter | None = None
        self._pieces: list[Rows] = []  # up to the end of a long document, which Arrow needs whole
        self._group: list[pa.RecordBatch] = []
        self._group_values = 0
        self._group_bytes = 0

    def _write(self, batch: TokenBatch, lengths: Int64s) -> None:
        if batch.unfinished or self._pieces:
            self._pieces.append(batch.rows)
            if not len(lengths):
                return
            bounds = bounds_of(lengths)
            ids, rest = np.split(np.concatenate([rows.ids for rows in self._pieces]), [bounds[-1]])
            self._pieces = [Rows(rest, bounds_of([len(rest)]))] if batch.unfinished else []
            batch = replace(batch, rows=Rows(ids, bounds))
        table, values = _table_of(batch), bounds_of(lengths + 1)
        start = 0
        while start < len(table):
            full = values[start] + _GROUP_VALUES - self._group_values
            stop = min(int(np.searchsorted(values, full)), len(table))
            self._group.append(table[start:stop])
            self._group_values += int(values[stop] - values[start])
            self._group_bytes += self._group[-1].nbytes
            if self._group_values >= _GROUP_VALUES or self._group_bytes >= _GROUP_BYTES:
                self._end_group()
            start = stop

    def _end_group(self) -> None:
        # Joined, so that the pages do not depend on how the rows arrived.
        group = pa.Table.from_batches(self._group).combine_chunks()
        self._group, self._group_values, self._group_bytes = [], 0, 0
        self._opened(group.schema).write_table(group)

    def _opened(self, schema: pa.Schema) -> pq.ParquetWriter:
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._data,
                schema,
                compression=self.options.compression,
                # Indices into a dictionary take two bytes. zstd saves as much, and sooner.
                use_dictionary=self.options.compression == "none" and self.options.id_bytes == 2,
                write_statistics=False,
            )
        return self._writer

    def append(self, stem: Path) -> None:
        with pq.ParquetFile(with_suffix(stem, ".parquet")) as shard:
            for index in range(shard.num_row_groups):
                group = shard.read_row_group(index, use_threads=False)
                self._opened(group.schema).write_table(group)

    def _finish(self) -> None:
        if self._group:
            self._end_group()
        if self._writer:
            self._writer.close()

    def close(self) -> None:
        # Only an abandoned file is still open, and its footer's failure must not hide the cause.
        with suppress(OSError, pa.ArrowException):
            if self._writer:
                self._writer.close()
        super().close()

    @classmethod
    def read(cls, span: Span, options: WriterOptions) -> Iterator[TokenBatch]:
        names = ["input_ids", *["labels"] * options.labels, *options.keep]
        with span.open(".parquet") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            first_row = 0  # a merge keeps each shard's row groups
            for index in range(file.num_row_groups):
                if first_row in span.rows:
                    group = file.read_row_group(index, names, use_threads=False)
                    yield from (_batch_of(table, options) for table in group.to_batches())
                first_row += file.metadata.row_group(index).num_rows

    @classmethod
    def lengths(cls, span: Span, options: WriterOptions) -> Int64s:
        return np.concatenate([batch.lengths for batch in cls.read(span, options)])


def _batch_of(table: pa.RecordBatch, options: WriterOptions) -> TokenBatch:
    rows = rows_of(table["input_ids"])
    mask = rows_of(table["labels"]).ids != IGNORED_LABEL if options.labels else None
    return TokenBatch(rows, mask=mask, kept=table.select(options.keep) if options.keep else None)


def _table_of(batch: TokenBatch) -> pa.RecordBatch:
    columns = batch.model_inputs()
    if batch.kept is not None:
        columns.update(zip(batch.kept.schema.names, batch.kept.columns, strict=True))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
