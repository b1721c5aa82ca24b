"""Write the shards that are missing, each as a task of its own."""

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hfplug.corpus.names import RECEIPTS
from hfplug.corpus.write.inventory import Inventory, find_damaged, mark_unfinished
from hfplug.corpus.write.job import ConflictError, Job, Producer, RunOptions, Task, TaskRunner
from hfplug.corpus.write.manifest import Manifest, ShardInfo, to_json
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.shuffling import SpillWriter
from hfplug.corpus.write.storage import Storage
from hfplug.parallel.cores import resolve_workers


class Staged(NamedTuple):
    """A shard whose files wait in a local folder."""

    folder: Path
    shard: ShardInfo
    receipt: str | None


class Progress(NamedTuple):
    shards: list[ShardInfo]  # of this run's rank
    written: int  # how many of them it had to write


def write_missing(storage: Storage, manifest: Manifest, job: Job, options: RunOptions) -> Progress:
    inventory = checked_inventory(storage, manifest, options)
    present: list[ShardInfo] = []
    missing: list[tuple[int, Task]] = []
    size = 0
    for increment in manifest.increments:
        if inventory.is_settled(increment):
            continue
        own = options.own(increment.task_numbers)
        written = inventory.written(own)
        present += written.values()
        if len(written) < len(own):
            prepare_to_write(storage, manifest)
            tasks = job.tasks(increment)
            size += sum(task.size for task in tasks)
            missing += [(n, tasks[n - increment.first]) for n in own if n not in written]
    stage = partial(_stage, storage, job.producer(manifest), first_writer(manifest, size))
    total = sum(task.size for _, task in missing)
    new = stage_and_commit(storage, options.runner, job.label, total, stage, missing)
    return Progress(present + new, len(new))


def checked_inventory(storage: Storage, manifest: Manifest, options: RunOptions) -> Inventory:
    """Removes this rank's damaged files, so that sizes tell what is missing.

    An update does not read the shards that were finished before it.
    """
    inventory = Inventory(storage, manifest)
    trusted = len(manifest.shards) if options.update else inventory.merged_shards
    listed = [manifest.shards[n] for n in options.own(range(trusted, len(manifest.shards)))]
    numbers = options.own(range(trusted, manifest.increments[-1].task_numbers.stop))
    receipts = inventory.receipts(numbers if manifest.increments[-1].tasks else None).values()
    merged = [manifest.merged] if manifest.merged and not options.update else []
    shards = [shard for shard in (*listed, *receipts, *merged) if inventory.has(shard.all_files)]
    if damaged := find_damaged(storage, shards, options.runner):
        prepare_to_write(storage, manifest)
        storage.remove(damaged)
        return Inventory(storage, manifest)
    return inventory


def prepare_to_write(storage: Storage, manifest: Manifest) -> None:
    if manifest.closed:
        raise ConflictError(f"{manifest.closed}, and a file of it is missing or damaged")
    mark_unfinished(storage, manifest)


def first_writer(manifest: Manifest, corpus_bytes: int) -> ShardWriter | SpillWriter:
    if manifest.is_shuffled:
        narrow = manifest.tokenizer["size"] <= 1 << 16 and not manifest.wide_spills
        return SpillWriter(manifest.options["seed"], corpus_bytes, narrow)
    return ShardWriter.of(manifest)


def _stage(
    storage: Storage,
    produce: Producer,
    writer: ShardWriter | SpillWriter,
    numbered: tuple[int, Task],
) -> Iterator[Staged]:
    number, task = numbered
    shard = ShardInfo(task.id)
    with storage.staging() as folder:
        writer.write(produce(task.input, shard), folder, number, shard)
    yield Staged(folder, shard, f"{RECEIPTS}/{number}")


def commit(storage: Storage, staged: Staged) -> None:
    """Readers look for the file of ids, so it follows the shard's other files."""
    try:
        for name in reversed(staged.shard.all_files):
            storage.put(staged.folder / name.rpartition("/")[2], name)
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)
    if staged.receipt:
        # A receipt lost in a power cut costs only its shard, so it does not wait for the disk.
        storage.write(staged.receipt, to_json(staged.shard), durable=False)


@contextmanager
def committing(storage: Storage, threads: int) -> Iterator[Callable[[Staged], None]]:
    """Yield a function that commits a shard. To a store, `threads` uploads go on meanwhile."""
    if storage.is_local:
        yield partial(commit, storage)
        return
    uploads: deque[Future[None]] = deque()

    def start(staged: Staged) -> None:
        while uploads and (len(uploads) >= threads or uploads[0].done()):
            uploads.popleft().result()
        uploads.append(pool.submit(commit, storage, staged))

    with ThreadPoolExecutor(threads) as pool:
        yield start
        for upload in uploads:
            upload.result()


def stage_and_commit(
    storage: Storage,
    runner: TaskRunner,
    label: str,
    total: int,
    stage: Callable[[Any], Iterable[Staged]],
    tasks: Sequence[Any],
) -> list[ShardInfo]:
    """The shards that the tasks gave, in order. A task may be repeated, or run twice at once."""
    # The engine holds the GIL, so a worker could not upload while it encodes. This process is idle.
    uploads_here = not storage.is_local and runner.executor == "local"
    work = partial(_run_task, None if uploads_here else storage, stage)
    shards = []
    with (
        committing(storage, resolve_workers(runner.workers)) as upload,
        closing(runner.each(label, total, work, tasks)) as results,
    ):
        for staged in (each for result in results for each in result):
            if uploads_here:
                upload(staged)
            shards.append(staged.shard)
    return shards


def _run_task(
    storage: Storage | None, stage: Callable[[Any], Iterable[Staged]], task: Any
) -> list[Staged]:
    done = []
    for staged in stage(task):
        if storage:
            commit(storage, staged)
        done.append(staged)
    return done
