"""Which shards a folder holds at one moment, and the markers that say that some are missing."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from hfplug.corpus.names import (
    INDEX,
    MANIFEST,
    MARKERS,
    RECEIPTS,
    SPILLS,
    marker_names,
    own_names,
)
from hfplug.corpus.write.formats.files import Checksum
from hfplug.corpus.write.job import TaskRunner
from hfplug.corpus.write.manifest import Increment, Manifest, ShardInfo
from hfplug.corpus.write.storage import Storage
from hfplug.errors import OutputError
from hfplug.parallel.tasks.progress import report_progress

# Its length is odd, so numpy refuses to map it as ids.
_MARKER = (
    b"hfplug has not finished this folder, so shards are missing. Run the same command again.\n"
    b"This file keeps loaders from taking the folder for a whole one, and goes when all is done.\n"
)


class Inventory:
    """A file appears whole or not at all, so its size tells whether it is there."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage = storage
        self.manifest = manifest
        self._receipts = storage.sizes(RECEIPTS)  # first, since a receipt follows its files
        self.sizes = storage.sizes() | storage.sizes(INDEX) | storage.sizes(SPILLS)

    def has(self, files: dict[str, Checksum]) -> bool:
        return all(self.sizes.get(name) == file.bytes for name, file in files.items())

    @property
    def merged_shards(self) -> int:
        merged = self.manifest.merged
        return self.manifest.merged_shards if merged and self.has(merged.files) else 0

    def is_settled(self, increment: Increment) -> bool:
        """Whether its merged or shuffled files are whole. To mend those takes all its tasks."""
        if not self.manifest.is_finished(increment):
            return False
        listed = self.manifest.shards[increment.first : increment.ordinals.stop]
        is_whole = self.manifest.is_shuffled and all(self.has(s.all_files) for s in listed)
        return is_whole or increment.stop <= self.merged_shards

    def receipts(self, numbers: Iterable[int] | None = None) -> dict[int, ShardInfo]:
        names = self._receipts if numbers is None else (f"{RECEIPTS}/{n}" for n in numbers)
        return read_receipts(self.storage, [name for name in names if name in self._receipts])

    def recorded(self, numbers: Sequence[int]) -> dict[int, ShardInfo]:
        """What each task read, by its receipt or else by the manifest. Its files may be gone."""
        listed = self.manifest.shards
        return {n: listed[n] for n in numbers if n < len(listed)} | self.receipts(numbers)

    def written(self, numbers: Sequence[int]) -> dict[int, ShardInfo]:
        """Those of the tasks whose files are there, in order."""
        # The manifest lists shuffled shards, and never the spills that they were made from.
        known = self.receipts(numbers) if self.manifest.is_shuffled else self.recorded(numbers)
        return {n: known[n] for n in numbers if n in known and self.has(known[n].all_files)}

    def lacks_shards(self, increment: Increment) -> bool:
        if self.is_settled(increment):
            return False
        numbers = increment.task_numbers
        if not self.manifest.is_finished(increment) and len(self._receipts) < len(numbers):
            return True  # the usual end of a rank, found without opening a file
        return len(self.written(numbers)) < len(numbers)


def read_receipts(storage: Storage, names: Sequence[str]) -> dict[int, ShardInfo]:
    shards = {}
    for name, data in storage.read(names).items():
        with suppress(ValueError, LookupError, TypeError):  # a power cut may leave half of one
            shards[int(name.rpartition("/")[2])] = ShardInfo.from_dict(json.loads(data))
    return shards


def find_damaged(storage: Storage, shards: Sequence[ShardInfo], runner: TaskRunner) -> list[str]:
    """The files with other checksums. A store checks its own, and reading it all would be dear."""
    folder = storage.location()
    if not isinstance(folder, Path):
        return []
    tasks = [shard.all_files for shard in shards if shard.all_files]
    total = sum(file.bytes for files in tasks for file in files.values())
    found = runner.run("Checking", total, partial(_damaged, folder), tasks)
    return [name for names in found for name in names]


def _damaged(folder: Path, files: dict[str, Checksum]) -> list[str]:
    names = [name for name, file in files.items() if not file.matches(folder / name)]
    report_progress(sum(file.bytes for file in files.values()))
    return names


def own_files(storage: Storage) -> set[str]:
    """The files in the folder that its manifest accounts for. hfplug deletes no others."""
    sizes = storage.sizes()
    # Receipts go only once the manifest lists their files, so they are looked at first.
    receipts = [name.rpartition("/")[2] for name in storage.sizes(RECEIPTS)]
    names = own_names(storage.read([MANIFEST]).get(MANIFEST, b""), receipts)
    return {name for name, size in sizes.items() if name in names and size >= 0}


def foreign_files(storage: Storage) -> set[str]:
    sizes = storage.sizes()  # first, since a manifest claims a name before its file appears
    return sizes.keys() - own_files(storage) - _markers_in(sizes)


def refuse_foreign(storage: Storage, names: set[str]) -> None:
    """`names` are those of foreign files that the run needs."""
    if names:
        raise OutputError(
            f"{storage.location(min(names))} is in the way of the output, and hfplug has no record "
            "of writing it. Move it, or choose another folder."
        )


def markers_of(manifest: Manifest) -> set[str]:
    return marker_names(manifest.options["format"], "validation" in manifest.options)


def mark_unfinished(storage: Storage, manifest: Manifest) -> None:
    for name in sorted(markers_of(manifest) - storage.sizes().keys()):
        storage.write(name, _MARKER)


def unmark(storage: Storage, but: Iterable[str] = ()) -> None:
    storage.remove(sorted(_markers_in(storage.sizes()).difference(but)))


def _markers_in(sizes: dict[str, int]) -> set[str]:
    return {name for name in MARKERS if sizes.get(name) == len(_MARKER)}
