"""Where a shard's documents end, which not every format tells. `mix` and `stats` read this."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import flat_array
from hfplug.arrays.flat import Int32s, Int64s
from hfplug.corpus.write.formats.files import Checksum, OutputFile
from hfplug.corpus.write.tokens import TokenBatch

NO_IDS = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Index:
    """One split of one shard. It is stored as an Arrow stream, with the tail as metadata."""

    lengths: Int64s  # of each document
    last_ids: Int32s  # of each document, or -1 if it is empty
    tail: Int32s  # the ids after the last full block, which the shard's file lacks

    @classmethod
    def of(cls, documents: Iterable[TokenBatch]) -> "Index":
        builder = IndexBuilder()
        for batch in documents:
            builder.add(batch)
        return builder.finish(NO_IDS)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Index":
        options = pa.ipc.IpcReadOptions(use_threads=False)
        table = pa.ipc.open_stream(data, options=options).read_next_batch()
        lengths, last_ids = (
            np.frombuffer(column.buffers()[1] or b"", dtype, len(table))
            for column, dtype in zip(table.columns, ("<i8", "<i4"), strict=True)
        )
        return cls(lengths, last_ids, np.frombuffer(table.schema.metadata[b"tail"], "<i4"))

    def save(self, path: Path) -> Checksum:
        table = pa.RecordBatch.from_arrays(
            [flat_array(self.lengths), flat_array(self.last_ids)],
            ["length", "last_id"],
            metadata={b"tail": self.tail.astype("<i4").tobytes()},
        )
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with closing(OutputFile(path)) as file:
            with pa.ipc.new_stream(file, table.schema, options=options) as writer:
                writer.write_batch(table)
            return file.finish()


class IndexBuilder:
    def __init__(self) -> None:
        self._ends: list[Int64s] = [np.zeros(1, np.int64)]
        self._last_ids = [NO_IDS]
        self._tokens = 0
        self._latest_id = -1  # the last piece of a long document may be empty

    def add(self, batch: TokenBatch) -> None:
        ids, bounds = batch.rows.ids, batch.rows.bounds
        ends = bounds[1 : len(bounds) - batch.unfinished]
        last_ids = np.full(len(ends), self._latest_id, np.int32)
        last_ids[ends > 0] = ids[ends[ends > 0] - 1]
        self._ends.append(self._tokens + ends)
        self._last_ids.append(last_ids)
        self._tokens += len(ids)
        self._latest_id = ids[-1] if len(ids) else self._latest_id

    def finish(self, tail: Int32s) -> Index:
        lengths, last_ids = np.diff(np.concatenate(self._ends)), np.concatenate(self._last_ids)
        last_ids[lengths == 0] = -1
        return Index(lengths.astype(np.int64, copy=False), last_ids, tail)
