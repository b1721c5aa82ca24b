"""Write the shards of a plan, each as a task of its own."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from hfplug.corpus.names import shard_name
from hfplug.corpus.plan.plan import Plan, Sizing
from hfplug.corpus.plan.ranges import plan_corpus
from hfplug.corpus.progress import Advance, show_progress
from hfplug.corpus.read import Corpus, DocumentBatch, Part
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.workspace import Workspace
from hfplug.parallel.tasks.executors import executor_named


@dataclass(frozen=True)
class ShardTask:
    ordinal: int
    id: str
    parts: tuple[Part, ...]
    listed: ShardInfo | None = None  # in the manifest of a finished run

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


@dataclass(frozen=True)
class ShardWorker:
    """Makes sure of one shard. It is safe to repeat a task, or to run it twice at once."""

    encoder: ShardEncoder
    workspace: Workspace
    advance: Advance | None = None  # only in the process that shows the progress

    def __call__(self, task: ShardTask) -> tuple[ShardInfo, bool]:
        """The shard's shard, and whether it had to be written."""
        workspace = self.workspace
        known = workspace.receipt(task.ordinal) or task.listed
        if known and known.is_in(workspace.folder):
            return known, False
        with workspace.staging() as staging:
            stem = staging / shard_name(task.ordinal)
            shard = replace(self.encoder.write(stem, self._batches(task)), id=task.id)
            workspace.publish_shard(staging, task.ordinal, shard)
        return shard, True

    def _batches(self, task: ShardTask) -> Iterator[DocumentBatch]:
        core = self.encoder.core
        for part in task.parts:
            for batch in part.read(core):
                yield batch
                if self.advance:
                    self.advance(batch.texts.nbytes)


def plan_tasks(corpus: Corpus, sizing: Sizing, given: Plan | None) -> tuple[Plan, list[ShardTask]]:
    plan, runs = plan_corpus(corpus, sizing, given.dataset if given else None)
    if given and given.layout() != plan.layout():
        raise ValueError("The plan was not made from these sources as they are now. Plan again.")
    return plan, [ShardTask(shard.ordinal, shard.id, runs[shard.ordinal]) for shard in plan.shards]


def write_planned(
    tasks: list[ShardTask],
    worker: ShardWorker,
    manifest: Manifest,
    executor: str,
    workers: int | None,
    quiet: bool,
) -> list[tuple[ShardInfo, bool]]:
    """Each task's shard, and whether its shard had to be written."""
    if manifest.merged:
        return []
    if manifest.shards:
        tasks = [replace(task, listed=manifest.shards[task.ordinal]) for task in tasks]
    done = []
    with show_progress("Tokenizing", sum(task.size for task in tasks), quiet=quiet) as advance:
        if len(tasks) == 1 and executor == "local":  # it may be long, so show it batch by batch
            return [replace(worker, advance=advance)(tasks[0])]
        # Closing stops the workers before their scratch folder goes.
        with closing(executor_named(executor)(worker, tasks, workers)) as results:  # type: ignore[type-var]
            for result, task in zip(results, tasks, strict=True):
                done.append(result)
                advance(task.size)
    return done
