"""Write the shards of a plan, each as a task of its own."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from hfplug.corpus.plan.plan import Plan
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import Part
from hfplug.corpus.write.encoder import DocumentEncoder
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.ownership import refusal
from hfplug.corpus.write.text_checksum import TextChecksum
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

    def changed(self, folder: Path) -> ChangedTextError:
        return ChangedTextError(refusal(folder, f"other sources ({self.unidentified} has changed)"))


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


def compare_texts(
    parts: list[tuple[Part, ...]],
    shards: list[ShardInfo],
    encoder: DocumentEncoder,
    runner: TaskRunner,
    folder: Path,
) -> None:
    """Read the sources without an identity again. Nothing else shows a change of the same size."""
    tasks = [ShardTask(n, shards[n].id, own, shards[n]) for n, own in enumerate(parts)]
    tasks = [task for task in tasks if shards[task.ordinal].text]
    total = sum(task.size for task in tasks)
    runner.run("Comparing", total, partial(_compare_text, encoder, folder), tasks)


def _compare_text(encoder: DocumentEncoder, folder: Path, task: ShardTask) -> None:
    checksum = TextChecksum()
    deque(checksum.following(encoder.read(task.parts, report_progress)), maxlen=0)
    if task.listed and checksum.hexdigest() != task.listed.text:
        raise task.changed(folder)


def _write_shard(worker: ShardWorker, task: ShardTask) -> Outcome:
    changed = task.changed(worker.workspace.receipts.parent.parent) if task.unidentified else None
    unread = task.size

    def advance(amount: int) -> None:
        nonlocal unread
        unread -= amount
        report_progress(amount)

    batches = worker.encoder.read(task.parts, advance)
    outcome = worker.ensure(task.ordinal, task.id, batches, task.listed, changed)
    report_progress(max(unread, 0))
    return outcome
