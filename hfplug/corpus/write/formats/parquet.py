"""Parquet with a row for each document, and its ids in the column `input_ids`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.corpus.write.formats.base import Writer, WriterOptions, with_suffix

_SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32())})
_GROUP_VALUES = 1 << 20  # a row group ends with the row that reaches this many ids and rows


class ParquetWriter(Writer):
    """Row groups depend on the rows alone, so how the rows arrived changes no byte."""

    format = "parquet"
    appends_eos = False
    longest_document = 2**31 - 1 - _GROUP_VALUES

    def __init__(self, stem: Path, options: WriterOptions) -> None:
        super().__init__(stem, options)
        writer = pq.ParquetWriter(
            self._data,
            _SCHEMA,
            compression=options.compression,
            # Indices into a dictionary take two bytes. zstd saves as much, and sooner.
            use_dictionary=options.compression == "none" and options.id_bytes == 2,
            write_statistics=False,
        )
        self._writer = self._resources.enter_context(writer)
        self._ids: list[NDArray[Any]] = []  # not yet in a row group
        self._lengths = np.zeros(0, np.int64)

    def _write(self, ids: NDArray[Any], lengths: Int64s) -> None:
        self._ids.append(ids)
        self._lengths = np.concatenate([self._lengths, lengths])
        while (ends := np.cumsum(self._lengths + 1))[-1:].sum() >= _GROUP_VALUES:
            self._write_group(int(np.searchsorted(ends, _GROUP_VALUES)) + 1)

    def _write_group(self, rows: int) -> None:
        bounds = bounds_of(self._lengths[:rows])
        ids = self._ids[0] if len(self._ids) == 1 else np.concatenate(self._ids)
        self._ids, self._lengths = [ids[bounds[-1] :]], self._lengths[rows:]
        column = list_array(ids[: bounds[-1]].astype(np.int32), bounds)
        self._writer.write_batch(pa.RecordBatch.from_arrays([column], schema=_SCHEMA))

    def _append(self, stem: Path) -> None:
        with pq.ParquetFile(with_suffix(stem, ".parquet")) as shard:
            for group in range(shard.num_row_groups):
                self._writer.write_table(shard.read_row_group(group, use_threads=False))

    def _finish(self) -> None:
        if len(self._lengths):
            self._write_group(len(self._lengths))
        self._writer.close()
