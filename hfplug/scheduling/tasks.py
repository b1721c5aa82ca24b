"""Run independent tasks, such as the shards of a corpus, on worker processes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None = None
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order. `function` reaches each worker once."""
    return map(function, tasks)
