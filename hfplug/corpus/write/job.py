"""What the steps need to know about the work: `tokenize` and `mix` each have a kind of `Job`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from hfplug.corpus.progress import show_progress
from hfplug.corpus.write.manifest import Increment, Manifest, ShardInfo
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.tokens import TokenBatch
from hfplug.errors import OutputError
from hfplug.parallel.tasks.executors import executor_named

Item = TypeVar("Item")
Result = TypeVar("Result")
# From a task's input to its ids. It runs in a worker, and counts in the shard what it read.
Producer = Callable[[Any, ShardInfo], Iterator[TokenBatch]]


@dataclass(frozen=True)
class TaskRunner:
    """Where a run's tasks go, and whether their progress is shown."""

    executor: str
    workers: int | None
    quiet: bool

    def each(
        self, label: str, total: int, function: Callable[[Item], Result], tasks: Sequence[Item]
    ) -> Generator[Result, None, None]:
        if not tasks:
            return
        with show_progress(label, total, quiet=self.quiet) as advance:
            results = executor_named(self.executor)(function, tasks, self.workers, advance)
            # Closing stops the workers before their scratch folder goes.
            with closing(results):  # type: ignore[type-var]
                yield from results

    def run(
        self, label: str, total: int, function: Callable[[Item], Result], tasks: Sequence[Item]
    ) -> list[Result]:
        return list(self.each(label, total, function, tasks))


@dataclass(frozen=True)
class RunOptions:
    """The options that change no shard."""

    runner: TaskRunner
    merge: bool = False
    overwrite: bool = False
    update: bool = False
    rank: int = 0
    world_size: int = 1

    def own(self, numbers: range) -> list[int]:
        return [number for number in numbers if number % self.world_size == self.rank]


class Task(NamedTuple):
    id: str
    size: int  # what its progress adds up to
    input: Any


class Resumption(NamedTuple):
    """How a job goes on in a folder that holds an earlier run of it."""

    manifest: Manifest
    needs_saving: bool = False
    abandons: int | None = None  # the first shard of an unfinished update that is given up


class ConflictError(OutputError):
    """A folder holds the output of another job."""

    def __init__(self, cause: str, way_out: str = "Choose another folder") -> None:
        super().__init__(cause, way_out)

    def refusal(self, storage: Storage) -> OutputError:
        cause, way_out = self.args
        return OutputError(
            f"{storage} holds output from {cause}. {way_out}, or replace that output with "
            "`overwrite=True`."
        )


class Job(ABC):
    label: str  # of its progress bar
    is_stream = False

    def source_paths(self) -> Sequence[str]:
        """The local files that must outlive the run."""
        return ()

    def source_urls(self) -> Sequence[str]:
        """The same in stores."""
        return ()

    @abstractmethod
    def start(self) -> Manifest:
        """The plan for an empty folder."""

    @abstractmethod
    def resume(self, stored: Manifest, storage: Storage) -> Resumption:
        """The plan for a folder with this manifest, or `ConflictError`. It changes no file."""

    @abstractmethod
    def tasks(self, increment: Increment) -> Sequence[Task]:
        """In the order of `increment.task_numbers`."""

    @abstractmethod
    def producer(self, manifest: Manifest) -> Producer: ...

    @abstractmethod
    def check_finished(
        self, manifest: Manifest, increment: Increment, shards: dict[int, ShardInfo]
    ) -> None:
        """Raise if what all tasks wrote must not be called complete."""
