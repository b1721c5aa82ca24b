"""Shuffle a corpus in bounded memory, by sorting its documents on random keys.

The first phase gives each document a 64-bit key, and writes spills: files of a bounded size, each
sorted by key. In the second, shard j of n takes the j-th n-th of all keys from every spill. It does
so in passes that fit in memory, and sorts each. So the order depends on the keys alone, and those
on the seed and the plan.

With many shards, opening every spill for each would take quadratic time. So a group of shards first
copies its keys into a few spills of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from math import isqrt
from pathlib import Path

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import flat_array
from hfplug.corpus.names import SPILLS
from hfplug.corpus.write.formats.files import Checksum, OutputFile
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.storage.local import LocalFolder
from hfplug.corpus.write.tokens import TokenBatch

_LEAST_MEMORY = 16 << 20
_MOST_MEMORY = 256 << 20
_PASSES_WANTED = 1024
_MOST_UNGROUPED = 64  # shards


def _memory_for(corpus_bytes: int) -> int:
    """Each pass opens each spill, so a huge corpus needs larger ones. This changes no output."""
    return min(max(corpus_bytes // _PASSES_WANTED, _LEAST_MEMORY), _MOST_MEMORY)


@dataclass(frozen=True)
class SpillWriter:
    """Takes the place of a `ShardWriter` in the first phase."""

    seed: int
    corpus_bytes: int
    narrow: bool  # whether an id takes 2 bytes, and not 4

    def write(
        self, batches: Iterable[TokenBatch], folder: Path, ordinal: int, shard: ShardInfo
    ) -> None:
        keys = np.random.PCG64([self.seed, ordinal])  # numpy keeps its raw stream stable

        def keyed(batch: TokenBatch) -> pa.RecordBatch:
            shard.documents += len(batch.rows)
            shard.tokens += len(batch.rows.ids)
            own = flat_array(keys.random_raw(len(batch.rows)))
            return batch.to_arrow(narrow=self.narrow).append_column("key", own)

        files = _spill(map(keyed, batches), _memory_for(self.corpus_bytes), folder, ordinal)
        shard.spills = {f"{SPILLS}/{name}": file for name, file in files.items()}


@dataclass(frozen=True)
class Spills:
    """All the spills of one increment, in its order."""

    storage: Storage
    names: tuple[str, ...]
    size: int
    shards: int

    @classmethod
    def of(cls, storage: Storage, spilled: Iterable[ShardInfo], shards: int) -> "Spills":
        files = {name: file.bytes for shard in spilled for name, file in shard.spills.items()}
        return cls(storage, tuple(files), sum(files.values()), shards)

    def groups(self) -> list[range]:
        """The shuffled shards that are written together."""
        step = isqrt(self.shards) // 2 if self.shards > _MOST_UNGROUPED else 1
        if not self.storage.is_local:  # each group downloads every spill
            step = max(step, isqrt(self.shards))
        return [range(self.shards)[at : at + step] for at in range(0, self.shards, step)]

    def narrowed(self, ordinals: list[int], scratch: Path) -> "Spills":
        """Local spills that are enough for these shards, which are in order."""
        if len(ordinals) < 2 and self.storage.is_local:
            return self
        pieces = self._pieces(ordinals[0], ordinals[-1] + 1, self.shards)
        files = _spill(pieces, _memory_for(self.size), scratch, ordinals[0])
        return replace(self, storage=LocalFolder(scratch), names=tuple(files))

    def read(self, ordinal: int) -> Iterator[TokenBatch]:
        """The documents of one shuffled shard."""
        passes = max(1, -(-self.size // (self.shards * _memory_for(self.size))))
        for index in range(ordinal * passes, (ordinal + 1) * passes):
            if pieces := list(self._pieces(index, index + 1, self.shards * passes)):
                yield TokenBatch.from_arrow(_sorted(pieces))

    def _pieces(self, start: int, stop: int, count: int) -> Iterator[pa.RecordBatch]:
        """What each spill has in the ranges `start:stop`, of `count` equal ranges of keys."""
        low, high = ((n << 64) // count for n in (start, stop))
        for name in self.names:
            with self.storage.on_disk([name]) as folder:
                if len(piece := _load(folder / name, low, high - 1)):
                    yield piece


def _spill(
    tables: Iterable[pa.RecordBatch], memory: int, folder: Path, ordinal: int
) -> dict[str, Checksum]:
    files: dict[str, Checksum] = {}
    held: list[pa.RecordBatch] = []
    size = 0

    def save() -> None:
        name = f"{ordinal:06}-{len(files)}.arrow"
        files[name] = _save(_sorted(held), folder / name)

    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) >= memory:
            save()
            size = 0
    if held:
        save()
    return files


def _sorted(tables: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Empties `tables`, so that no more than two copies are held."""
    [table] = pa.Table.from_batches(tables).combine_chunks().to_batches()
    tables.clear()
    return table.take(flat_array(np.argsort(np.from_dlpack(table["key"]), kind="stable")))


def _save(table: pa.RecordBatch, path: Path) -> Checksum:
    # A spill is checked before another run uses it, so it does not wait for the disk.
    with closing(OutputFile(path, durable=False)) as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_batch(table)
        return file.finish()


def _load(path: Path, least: int, most: int) -> pa.RecordBatch:
    """A copy of the rows with keys in this range, so that the file does not stay mapped."""
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file).get_batch(0)
        keys = np.from_dlpack(table["key"])
        start = keys.searchsorted(np.uint64(least))
        return table.take(flat_array(np.arange(start, keys.searchsorted(np.uint64(most), "right"))))
