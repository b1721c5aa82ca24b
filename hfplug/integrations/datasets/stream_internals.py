"""A stream made from another by a function, that is sharded, reshuffled and resumed like it.

`IterableDataset.map` cannot carry rows from one batch to the next, as it never tells of the end,
and `from_generator` has one shard and no epochs. So this leans on an undocumented class.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import IterableDataset
from datasets.iterable_dataset import ArrowExamplesIterable

MakeTables = Callable[[IterableDataset], Iterator[pa.Table]]


class DerivedTables(ArrowExamplesIterable):  # type: ignore[misc]
    def __init__(self, stream: IterableDataset, make: MakeTables) -> None:
        super().__init__(_numbered, {"stream": stream, "make": make})
        self._stream, self._make = stream, make

    @property
    def num_shards(self) -> int:
        return int(self._stream.num_shards)

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> Any:
        share = self._stream.shard(min(num_shards, self.num_shards), index, contiguous)
        share.set_epoch(self._stream.epoch)
        return DerivedTables(share, self._make)

    def shuffle_data_sources(self, generator: np.random.Generator) -> Any:
        stream = self._stream.with_format(None)  # a copy, with an epoch of its own
        stream.set_epoch(int(deepcopy(generator).integers(1, 2**31)))
        return DerivedTables(stream, self._make)

    def reshard_data_sources(self) -> Any:
        return DerivedTables(self._stream.reshard(), self._make)


def _numbered(stream: IterableDataset, make: MakeTables) -> Iterator[tuple[int, pa.Table]]:
    return enumerate(make(stream))
