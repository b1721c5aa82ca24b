"""Write the shards of a plan, each as a task of its own."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from hfplug.corpus.plan.plan import Plan
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import Part
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.ownership import refusal
from hfplug.corpus.write.worker import ChangedTextError, Outcome, ShardWorker
from hfplug.parallel.tasks.executors import executor_named
from hfplug.parallel.tasks.progress import report_progress

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class TaskRunner:
    """Where a run's tasks go, and whether their progress is shown."""

    executor: str
    workers: int | None
    quiet: bool

    def run(
        self, label: str, total: int, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        if not tasks:
            return []
        with show_progress(label, total, quiet=self.quiet) as advance:
            results = executor_named(self.executor)(function, tasks, self.workers, advance)
            # Closing stops the workers before their scratch folder goes.
            with closing(results):  # type: ignore[type-var]
                return list(results)


@dataclass(frozen=True)
class ShardTask:
    ordinal: int
    id: str
    parts: tuple[Part, ...]
    listed: ShardInfo | None  # in the manifest of a finished run

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def unidentified(self) -> str | None:
        """The name of a source that could have changed unnoticed."""
        return next((part.name for part in self.parts if not part.is_identified), None)


def write_planned(
    plan: Plan,
    parts: list[tuple[Part, ...]],
    ordinals: range,
    worker: ShardWorker,
    manifest: Manifest,
    runner: TaskRunner,
) -> list[Outcome]:
    """`parts` has what each shard of the plan reads."""
    listed = manifest.shards
    tasks = [
        ShardTask(n, plan.shards[n].id, parts[n], listed[n] if listed else None) for n in ordinals
    ]
    if worker.settled:
        tasks = [task for task in tasks if task.unidentified]
    total = sum(task.size for task in tasks)
    return runner.run("Tokenizing", total, partial(_write_shard, worker), tasks)


def _write_shard(worker: ShardWorker, task: ShardTask) -> Outcome:
    changed = None
    if name := task.unidentified:
        folder = worker.workspace.receipts.parent.parent
        changed = ChangedTextError(refusal(folder, f"other sources ({name} has changed)"))
    unread = task.size

    def advance(amount: int) -> None:
        nonlocal unread
        unread -= amount
        report_progress(amount)

    batches = worker.encoder.read(task.parts, advance)
    outcome = worker.ensure(task.ordinal, task.id, batches, task.listed, changed)
    report_progress(max(unread, 0))
    return outcome
