"""Take a folder for a job: resume it, start it anew, or refuse."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hfplug.corpus.names import (
    INDEX,
    RECEIPTS,
    RUNS,
    SPILLS,
    STATE,
    VERSION,
    file_names,
    is_shard_name,
)
from hfplug.corpus.plan.plan import digest_of
from hfplug.corpus.read.storage.urls import public_url
from hfplug.corpus.write.inventory import (
    foreign_files,
    mark_unfinished,
    markers_of,
    own_files,
    refuse_foreign,
    unmark,
)
from hfplug.corpus.write.job import ConflictError, Job, Resumption, RunOptions
from hfplug.corpus.write.manifest import Manifest
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.storage.locks import Locks
from hfplug.errors import OutputError


@contextmanager
def claim(
    storage: Storage, locks: Locks, job: Job, options: RunOptions
) -> Iterator[tuple[Storage, Manifest]]:
    """Hold the run's rank, with the job's manifest in place."""
    rank = f"{options.rank}-of-{options.world_size}"
    _refuse_sources(storage, job)
    while True:
        with locks.folder(), storage.working("gate") as folder:
            manifest = _settle(folder, locks, job, options)
            folder = folder.registered(key_of(manifest))
            if locks.try_rank(rank):
                break
        locks.wait_for_rank(rank)  # without holding up the other ranks
    try:
        with folder.working(f"runs/{rank}") as own:
            yield own, manifest
    finally:
        locks.release_rank()


def key_of(manifest: Manifest) -> str:
    """The same for runs that write the same shards."""
    plans = [(increment.dataset, increment.cuts) for increment in manifest.increments]
    return digest_of([manifest.tokenizer["digest"], manifest.options, plans])


def _settle(storage: Storage, locks: Locks, job: Job, options: RunOptions) -> Manifest:
    # Looked at before the manifest, since on a store another rank may start at any moment.
    state = [name for name in (RECEIPTS, SPILLS, INDEX) if storage.is_local or storage.sizes(name)]
    stored = None
    try:
        stored = _load(storage)
        # A stream cannot be compared first, and then read again.
        if stored and not (job.is_stream and options.overwrite):
            return _resume(storage, locks, stored, job.resume(stored, storage), options)
    except ConflictError as conflict:
        # An attempt that failed before its first shard leaves nothing to lose.
        is_empty = stored and not (stored.shards or own_files(storage) or storage.sizes(SPILLS))
        if not (options.overwrite or (is_empty and locks.are_ranks_idle())):
            raise conflict.refusal(storage) from None
    return _start_anew(storage, locks, stored, job.start(), options, state)


def _load(storage: Storage) -> Manifest | None:
    try:
        return Manifest.load(storage)
    except ValueError as error:
        raise ConflictError(f"a run whose manifest cannot be read ({error})") from None


def _resume(
    storage: Storage, locks: Locks, stored: Manifest, plan: Resumption, options: RunOptions
) -> Manifest:
    manifest = plan.manifest
    refuse_foreign(storage, foreign_files(storage) & _needed_names(manifest, options))
    if plan.abandons is not None or len(manifest.increments) != len(stored.increments):
        _require_idle(storage, locks)
    if plan.abandons is not None:
        abandoned = range(plan.abandons, stored.increments[-1].stop)
        storage.clear(RUNS)
        storage.remove(f"{RECEIPTS}/{ordinal}" for ordinal in abandoned)
        storage.remove(file_names(stored.options, *abandoned) & own_files(storage))
    if stored.version < VERSION and not stored.is_complete:
        from hfplug.migrations.manifests import upgrade_receipts

        _require_idle(storage, locks)
        upgrade_receipts(storage, stored)
    if not manifest.is_complete:
        mark_unfinished(storage, manifest)
    if plan.needs_saving:
        manifest.save(storage)
    return manifest


def _start_anew(
    storage: Storage,
    locks: Locks,
    stored: Manifest | None,
    manifest: Manifest,
    options: RunOptions,
    state: list[str],
) -> Manifest:
    """`state` has the subfolders that earlier runs have left."""
    _require_idle(storage, locks)
    foreign, held_out = foreign_files(storage), "validation" in manifest.options
    if not stored and (shards := sorted(name for name in foreign if is_shard_name(name, held_out))):
        raise OutputError(
            f"{storage} has no readable manifest, and {len(shards):,} file(s) that are named like "
            f"shards, such as {shards[0]}. hfplug cannot tell whose they are. Move or delete them, "
            "or choose another folder."
        )
    refuse_foreign(storage, foreign & _needed_names(manifest, options))
    # The old manifest goes last: whatever a kill leaves behind is still described by it.
    if stored or storage.is_local:
        storage.clear(RUNS)  # first, so that no worker of the old job adds a file
    if stored:
        mark_unfinished(storage, stored)
        storage.remove(sorted(own_files(storage)))
    for folder in state:
        storage.clear(folder)
    manifest.save(storage)
    mark_unfinished(storage, manifest)
    unmark(storage, but=markers_of(manifest))
    return manifest


def _needed_names(manifest: Manifest, options: RunOptions) -> set[str]:
    """How many shards a stream has is found only as it is read."""
    ordinals = range(len(manifest.shards), max(manifest.increments[-1].stop, 1))
    merges = [None] if options.merge or manifest.merged else []
    return file_names(manifest.options, *ordinals, *merges) | markers_of(manifest)


def _require_idle(storage: Storage, locks: Locks) -> None:
    if not locks.are_ranks_idle():
        raise OutputError(
            f"Another run is writing to {storage}. Stop it, or choose another folder."
        )


def _refuse_sources(storage: Storage, job: Job) -> None:
    """Stop if a source is among the files that a run might delete or replace."""
    folder, names = storage.address(), own_files(storage)
    if isinstance(folder, Path):
        inodes = {_inode(folder / name) for name in names} - {None}
        at_risk = [
            path
            for path in (job.source_paths() if folder.exists() else ())
            if Path(path).is_relative_to(folder / STATE) or _inode(path) in inodes
        ]
    else:
        urls = {public_url(f"{folder}/{name}") for name in names}
        at_risk = sorted(urls.intersection(job.source_urls()))
    if at_risk:
        raise OutputError(
            f"The output would replace the source {at_risk[0]}. Choose another folder."
        )


def _inode(path: str | Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):  # another rank's files come and go
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None
