"""Once every task is done: shuffle, pool the tails, merge, and complete the manifest.

On a store, two ranks may do this at once. They write the same files, and the manifest only once.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hfplug.corpus.names import (
    INDEX,
    MERGING,
    RECEIPTS,
    RUNS,
    SPILLS,
    SUFFIXES,
    VERSION,
    file_names,
    stems,
)
from hfplug.corpus.plan.plan import digest_of
from hfplug.corpus.progress import show_progress
from hfplug.corpus.write.claim import key_of
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.files import Checksum
from hfplug.corpus.write.index import Index
from hfplug.corpus.write.inventory import (
    Inventory,
    find_damaged,
    foreign_files,
    mark_unfinished,
    own_files,
    read_receipts,
    refuse_foreign,
    unmark,
)
from hfplug.corpus.write.job import Job, RunOptions, TaskRunner
from hfplug.corpus.write.manifest import POOL, Increment, Manifest, ShardInfo, totals_of
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.shuffling import Spills
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.storage.local import LocalFolder
from hfplug.corpus.write.storage.locks import Locks
from hfplug.corpus.write.tokens import TokenBatch
from hfplug.corpus.write.write import Progress, Staged, commit, stage_and_commit
from hfplug.errors import OutputError
from hfplug.parallel.tasks.progress import report_progress

_INDEXES_AT_ONCE = 64


def publish(
    storage: Storage,
    locks: Locks,
    claimed: Manifest,
    job: Job,
    options: RunOptions,
    done: Progress,
) -> tuple[Manifest | None, int]:
    """The manifest, or None while shards are missing, and how many shards this run wrote."""
    with locks.folder(), storage.working("gate") as folder:
        stored = _reload(folder, claimed)
        if any(map(Inventory(folder, stored).lacks_shards, stored.increments)):
            if stored.is_complete:
                mark_unfinished(folder, stored)
            return None, done.written
        locks.are_ranks_idle(wait=True)
        inventory = Inventory(folder, stored)
        if any(map(inventory.lacks_shards, stored.increments)):  # a rank found damage meanwhile
            return None, done.written
        shards, written = _final_shards(inventory, job, options, done)
        manifest = replace(stored, shards=shards)
        if not stored.is_complete:
            _remove_unlisted(folder, manifest)
        manifest = _merged_if_wanted(inventory, manifest, options)
        if manifest != stored:
            manifest.save(folder)
        sizes = folder.sizes()
        for shard in manifest.shards[: manifest.merged_shards]:
            folder.remove(
                name for name, file in shard.files.items() if sizes.get(name) == file.bytes
            )
        unmark(folder)
        for state in (RECEIPTS, SPILLS, RUNS):
            folder.clear(state)
        return manifest, written


def _reload(storage: Storage, claimed: Manifest) -> Manifest:
    """Another run of the job may have finished meanwhile."""
    stored = Manifest.load(storage)
    if stored and stored.version < VERSION:  # nothing had to change in it
        return claimed
    if stored is None or key_of(stored) != key_of(claimed):
        raise OutputError(f"Another run has changed {storage} meanwhile. Run this one again.")
    return stored if stored.increments[-1].shards is not None else claimed  # a stream has ended


def _final_shards(
    inventory: Inventory, job: Job, options: RunOptions, done: Progress
) -> tuple[list[ShardInfo], int]:
    manifest, storage = inventory.manifest, inventory.storage
    shards: list[ShardInfo] = []
    written = 0 if manifest.is_shuffled else done.written
    for increment in manifest.increments:
        listed = manifest.shards[increment.first : increment.stop]
        own = listed[: increment.shards]
        if not inventory.is_settled(increment):
            results = inventory.written(increment.task_numbers)
            if not manifest.is_finished(increment):
                job.check_finished(manifest, increment, results)
            own = list(results.values())
            if manifest.is_shuffled:
                checked = {name for shard in done.shards for name in shard.spills}
                _require_whole(storage, [s for s in own if s.spills.keys() - checked], options)
                own, count = _shuffle(inventory, increment, own, options.runner)
                written += count
        shards += own
        if increment.pooled:
            # The pool of the increment before left a tail too.
            follows_pool = any(e.pooled and e.stop == increment.first for e in manifest.increments)
            first = increment.first - follows_pool
            pool = listed[-1] if listed else None
            is_merged = increment.stop <= inventory.merged_shards
            if not (pool and (is_merged or inventory.has(pool.all_files))):
                pool = _pool_tails(storage, manifest, shards[first:], len(shards))
                written += bool(pool.files)
            shards[first:] = [*(replace(shard, dropped=0) for shard in shards[first:]), pool]
    return shards, written


def _require_whole(storage: Storage, shards: list[ShardInfo], options: RunOptions) -> None:
    for name in find_damaged(storage, shards, options.runner):
        raise _damage(storage, name)


def _check_download(storage: Storage, folder: Path, files: dict[str, Checksum]) -> None:
    """A store's files are otherwise checked by size alone."""
    for name, file in () if storage.is_local else files.items():
        if not file.matches(folder / name):
            raise OutputError(
                f"{storage.location(name)} has another checksum than it was written with. Run "
                "again, and if this stays, delete that file first."
            )


def _damage(storage: Storage, name: str) -> OutputError:
    return OutputError(
        f"{storage.location(name)} is damaged. Run again without `rank=` and `update=True` to mend "
        "it."
    )


def _shuffle(
    inventory: Inventory, increment: Increment, spilled: list[ShardInfo], runner: TaskRunner
) -> tuple[list[ShardInfo], int]:
    """The shuffled shards, and how many of them had to be written."""
    manifest, storage, count = inventory.manifest, inventory.storage, len(increment.ordinals)
    # A stream may have grown since a shuffle was killed. Its receipts then no longer count.
    texts = [(shard.id, [part.text for part in shard.parts]) for shard in spilled]
    receipts = f"{SPILLS}/{digest_of(texts)}"
    known = dict(enumerate(manifest.shards[increment.first : increment.ordinals.stop]))
    known |= read_receipts(storage, list(storage.sizes(receipts)))
    shards = {n: shard for n, shard in known.items() if inventory.has(shard.all_files)}
    if damaged := set(find_damaged(storage, list(shards.values()), runner)):
        shards = {n: shard for n, shard in shards.items() if damaged.isdisjoint(shard.all_files)}
    with ExitStack() as stack:
        spills = Spills.of(storage, spilled, count)
        if runner.executor == "local":  # one download serves all workers
            on_disk = stack.enter_context(storage.on_disk(spills.names))
            for shard in spilled:
                _check_download(storage, on_disk, shard.spills)
            spills = replace(spills, storage=LocalFolder(on_disk))
        groups = [
            {n: ShardInfo.read_for(spilled[n::count]) for n in group if n not in shards}
            for group in spills.groups()
        ]
        missing = [n for group in groups for n in group]
        writer = ShardWriter.of(manifest)
        stage = partial(_shuffle_group, storage, spills, writer, increment.first, receipts)
        total = spills.size // count * len(missing)
        new = stage_and_commit(storage, runner, "Shuffling", total, stage, [*filter(None, groups)])
    shards |= zip(missing, new, strict=True)
    return [shards[n] for n in range(count)], len(new)


def _shuffle_group(
    storage: Storage,
    spills: Spills,
    writer: ShardWriter,
    first: int,
    receipts: str,
    group: dict[int, ShardInfo],
) -> Iterator[Staged]:
    with storage.staging() as scratch:
        own = spills.narrowed(list(group), scratch)
        for number, shard in group.items():
            with storage.staging() as folder:
                writer.write(own.read(number), folder, first + number, shard)
            yield Staged(folder, shard, f"{receipts}/{number}")
            report_progress(spills.size // spills.shards)
    shutil.rmtree(scratch)


def _pool_tails(
    storage: Storage, manifest: Manifest, shards: list[ShardInfo], ordinal: int
) -> ShardInfo:
    """One more shard, with the blocks that the tails of these make. Its own tail is dropped."""
    writer = ShardWriter.of(manifest)

    def tails() -> Iterator[TokenBatch]:
        files = [file for shard in shards for file in shard.index.items()]
        for at in range(0, len(files), _INDEXES_AT_ONCE):
            own = dict(files[at : at + _INDEXES_AT_ONCE])
            found = storage.read(list(own))
            for name, file in own.items():
                if not file.matches_bytes(found.get(name, b"")):
                    raise _damage(storage, name)
                held_out = np.array([name.startswith(f"{INDEX}/validation")])
                tail = Index.from_bytes(found[name]).tail
                yield replace(TokenBatch.flat(tail), held_out=held_out)

    pool = ShardInfo(POOL)
    with storage.staging() as folder:
        writer.write(tails(), folder, ordinal, pool)
    commit(storage, Staged(folder, pool, None))
    return replace(pool, documents=0, validation_documents=0)


def _remove_unlisted(storage: Storage, manifest: Manifest) -> None:
    """A killed run on other text may have left shards, which readers would take for data."""
    listed = {name for shard in manifest.shards for name in shard.all_files}
    merged = file_names(manifest.options, None)
    storage.remove(sorted((own_files(storage) | storage.sizes(INDEX).keys()) - listed - merged))


def _merged_if_wanted(inventory: Inventory, manifest: Manifest, options: RunOptions) -> Manifest:
    """A folder that was merged stays so through an update."""
    storage, held = inventory.storage, inventory.merged_shards
    if held and held == len(manifest.shards):
        return manifest
    if not (options.merge or held):
        # Any that are there are damaged, or from a merge that was killed.
        storage.remove(file_names(manifest.options, None) & own_files(storage))
        return replace(manifest, merged=None, merged_shards=0)
    inputs: dict[int | None, ShardInfo] = {}  # by ordinal, which for the merged file is None
    if held and manifest.merged:
        inputs[None] = manifest.merged
    inputs |= {n: manifest.shards[n] for n in range(held, len(manifest.shards))}
    _require_whole(storage, list(inputs.values()), options)
    staged = _merge(storage, manifest, inputs, options.runner.quiet)
    refuse_foreign(storage, foreign_files(storage) & file_names(manifest.options, None))
    mark_unfinished(storage, manifest)
    storage.write(f"{RECEIPTS}/{MERGING}", b"")
    commit(storage, staged)
    return replace(manifest, merged=staged.shard, merged_shards=len(manifest.shards))


def _merge(
    storage: Storage, manifest: Manifest, inputs: dict[int | None, ShardInfo], quiet: bool
) -> Staged:
    writer, merged = ShardWriter.of(manifest), ShardInfo(**totals_of(manifest.shards))
    most = FORMATS[writer.format].most_tokens
    if max(merged.tokens - merged.validation_tokens, merged.validation_tokens) > most:
        raise OutputError(
            f"One {writer.format} file holds at most {most:,} tokens. The shards are written: run "
            "again without `merge=True`."
        )
    total = sum(file.bytes for shard in inputs.values() for file in shard.files.values())
    with storage.staging() as folder, show_progress("Merging", total, quiet=quiet) as advance:
        for split, stem in enumerate(stems(None, writer.held_out)):
            with closing(writer.open(folder / stem)) as joined:
                has_rows = False
                for ordinal, shard in inputs.items():
                    own = stems(ordinal, writer.held_out)[split]
                    names = [own + suffix for suffix in SUFFIXES[writer.format]]
                    if names[0] in shard.files:
                        with storage.on_disk(names) as on_disk:
                            _check_download(storage, on_disk, {n: shard.files[n] for n in names})
                            joined.append(on_disk / own)
                        advance(sum(shard.files[name].bytes for name in names))
                        has_rows = True
                merged.files |= joined.finish() if has_rows else {}
    return Staged(folder, merged, None)
