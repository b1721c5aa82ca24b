"""Choose where a corpus's tasks run."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

EXECUTORS = ("local", "ray")


class Executor(Protocol):
    def __call__(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None = None
    ) -> Iterator[Result]: ...


def executor_named(name: str) -> Executor:
    if name == "local":
        from hfplug.scheduling.tasks import run_tasks

        return run_tasks
    if name == "ray":
        from hfplug.scheduling.ray_tasks import run_ray_tasks

        return run_ray_tasks
    raise ValueError(f"executor must be one of {', '.join(EXECUTORS)}, not {name!r}")
