"""Shuffle a corpus in bounded memory, by sorting its documents on random keys.

The first phase gives each document a 64-bit key, and writes spills: files of a bounded size, each
sorted by key. In the second, shard j of n takes the j-th n-th of all keys from every spill. It does
so in passes that fit in memory, and sorts each. So the order depends on the keys alone, and those
on the seed and the plan.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import flat_array
from hfplug.corpus.write.formats.files import Checksum, OutputFile
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.tokens import TokenBatch

_LEAST_MEMORY = 16 << 20
_MOST_MEMORY = 256 << 20
_PASSES_WANTED = 1024


def _memory_for(corpus_bytes: int) -> int:
    """Each pass opens each spill, so a huge corpus needs larger ones. This changes no output."""
    return min(max(corpus_bytes // _PASSES_WANTED, _LEAST_MEMORY), _MOST_MEMORY)


@dataclass(frozen=True)
class SpillWriter:
    """Takes the place of a `ShardWriter` in the first phase."""

    seed: int
    corpus_bytes: int

    def write(
        self, batches: Iterable[TokenBatch], folder: Path, ordinal: int, shard: ShardInfo
    ) -> None:
        keys = np.random.PCG64([self.seed, ordinal])  # numpy keeps its raw stream stable
        held: list[pa.RecordBatch] = []
        size = 0

        def spill() -> None:
            name = f"{ordinal:06}-{len(shard.files)}.arrow"
            shard.files[name] = _save(_sorted(held), folder / name)

        for batch in batches:
            shard.documents += len(batch.rows)
            shard.tokens += len(batch.rows.ids)
            own = flat_array(keys.random_raw(len(batch.rows)))
            held.append(batch.to_arrow().append_column("key", own))
            size += held[-1].nbytes
            if size >= _memory_for(self.corpus_bytes):
                spill()
                size = 0
        if held:
            spill()


@dataclass(frozen=True)
class Spills:
    """All the spills of a corpus, in its order."""

    folder: Path
    names: tuple[str, ...]
    size: int
    shards: int

    @classmethod
    def of(cls, folder: Path, shards: list[ShardInfo]) -> "Spills":
        files = {name: file.bytes for shard in shards for name, file in shard.files.items()}
        return cls(folder, tuple(files), sum(files.values()), len(shards))

    def read(self, ordinal: int) -> Iterator[TokenBatch]:
        """The documents of one shuffled shard."""
        passes = max(1, -(-self.size // (self.shards * _memory_for(self.size))))
        for index in range(ordinal * passes, (ordinal + 1) * passes):
            low, high = ((n << 64) // (self.shards * passes) for n in (index, index + 1))
            pieces = [_load(self.folder / name, low, high - 1) for name in self.names]
            if pieces := [piece for piece in pieces if len(piece)]:
                yield TokenBatch.from_arrow(_sorted(pieces))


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
