"""Parquet with the column `input_ids`, then `labels` and the kept columns if there are any."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Int64s, Rows, bounds_of
from hfplug.corpus.write.formats.base import StoredIds, Writer, WriterOptions, with_suffix
from hfplug.corpus.write.tokens import TokenBatch

_IGNORED_LABEL = -100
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
    def read(cls, stem: Path, options: WriterOptions) -> Iterator[StoredIds]:
        with pq.ParquetFile(with_suffix(stem, ".parquet")) as file:
            names = ["input_ids", "labels"] if options.labels else ["input_ids"]
            for table in file.iter_batches(16, columns=names, use_threads=False):
                for row in range(len(table)):
                    ids, *labels = (np.from_dlpack(table[name][row].values) for name in names)
                    yield ids, labels[0] if labels else None


def _table_of(batch: TokenBatch) -> pa.RecordBatch:
    ids, bounds = batch.rows.ids, batch.rows.bounds
    columns = {"input_ids": list_array(ids, bounds)}
    if batch.mask is not None:
        columns["labels"] = list_array(np.where(batch.mask, ids, _IGNORED_LABEL), bounds)
    if batch.kept is not None:
        columns.update(zip(batch.kept.schema.names, batch.kept.columns, strict=True))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
