"""A packed `IterableDataset`, which is sharded, reshuffled and resumed like its source.

`IterableDataset.map` cannot carry rows from one batch to the next, as it never tells of the end.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import IterableDataset
from datasets.iterable_dataset import ArrowExamplesIterable

from hfplug.packing.buffered import pack_tables
from hfplug.packing.options import PackOptions

_READ_ROWS = 250


def pack_stream(stream: IterableDataset, options: PackOptions, quiet: bool) -> IterableDataset:
    return IterableDataset(_PackedTables(stream, options, quiet), split=stream.split)


class _PackedTables(ArrowExamplesIterable):  # type: ignore[misc]
    def __init__(self, stream: IterableDataset, options: PackOptions, quiet: bool) -> None:
        super().__init__(_packed, {"stream": stream, "options": options, "quiet": quiet})
        self._stream, self._settings = stream, (options, quiet)

    @property
    def num_shards(self) -> int:
        return int(self._stream.num_shards)

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> Any:
        share = self._stream.shard(min(num_shards, self.num_shards), index, contiguous)
        share.set_epoch(self._stream.epoch)
        return _PackedTables(share, *self._settings)

    def shuffle_data_sources(self, generator: np.random.Generator) -> Any:
        stream = self._stream.with_format(None)  # a copy, with an epoch of its own
        stream.set_epoch(int(deepcopy(generator).integers(1, 2**31)))
        return _PackedTables(stream, *self._settings)

    def reshard_data_sources(self) -> Any:
        return _PackedTables(self._stream.reshard(), *self._settings)


def _packed(
    stream: IterableDataset, options: PackOptions, quiet: bool
) -> Iterator[tuple[int, Any]]:
    # Without features, `datasets` gives each row an Arrow type of its own, and an empty one fails.
    source = stream.with_format("arrow" if stream.features else None)
    source.set_epoch(stream.epoch)
    yield from enumerate(pack_tables(map(_as_table, source.iter(_READ_ROWS)), options, quiet))


def _as_table(batch: Any) -> pa.Table:
    """Only lists can be packed, so other columns keep no more than their names."""
    if isinstance(batch, pa.Table):
        return batch
    return pa.table(
        {
            name: pa.array(rows) if _may_be_packed(rows) else pa.nulls(len(rows))
            for name, rows in batch.items()
        }
    )


def _may_be_packed(rows: list[Any]) -> bool:
    lists = (row for row in rows if isinstance(row, list | tuple | np.ndarray))
    first = next(lists, None)
    return first is not None and not (len(first) and isinstance(first[0], dict))
