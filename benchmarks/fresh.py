"""Call a function in new processes, whose caches are cold."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_barrier: Any = None


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    return side_by_side(_as_main, [(function, *arguments)])[0]


def in_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    """As `in_fresh_process`, but it skips slow imports. The caller must have encoded nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_as_main, function, *arguments).result()


def side_by_side(function: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
    """Make each call in a process of its own. Of several, each must call `start_together`."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(len(calls))
    with ProcessPoolExecutor(len(calls), context, _keep, (barrier,)) as processes:
        futures = [processes.submit(function, *arguments) for arguments in calls]
        return [future.result() for future in futures]


def start_together() -> None:
    _barrier.wait(timeout=120)


def _as_main(function: Callable[..., Any], *arguments: Any) -> Any:
    """Give hfplug the cores of a user's program. In a child process it would take only one."""
    os.environ.setdefault("HFPLUG_WORKERS", str(len(os.sched_getaffinity(0))))
    return function(*arguments)


def _keep(barrier: Any) -> None:
    global _barrier
    _barrier = barrier
