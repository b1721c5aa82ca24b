"""Choose where a corpus's tasks run."""

from collections.abc import Callable, Iterator
from typing import Any

EXECUTORS = ("local", "ray")
NEEDS_FILES = (
    "needs files or a datasets.Dataset, and this source is a stream, which only one process can "
    "read. Name its files instead, as in 'hf://datasets/OWNER/NAME/**/*.parquet'."
)


def executor_named(name: str, *, for_stream: bool = False) -> Callable[..., Iterator[Any]]:
    """A function with the parameters of `run_tasks`."""
    if name == "local":
        from hfplug.parallel.tasks.local import run_tasks

        return run_tasks
    if name == "ray":
        if for_stream:
            raise ValueError(f"`executor='ray'` {NEEDS_FILES}")
        from hfplug.parallel.tasks.ray import run_ray_tasks

        return run_ray_tasks
    raise ValueError(f"executor must be one of {', '.join(EXECUTORS)}, not {name!r}")
