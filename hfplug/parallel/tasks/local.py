"""Run independent tasks, such as the shards of a corpus, on worker processes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

from hfplug.parallel.cores import allowance, allowing, resolve_workers
from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.parallel.tasks.progress import OnProgress, reporting_to

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order, with `workers` processes busy.

    `function` is pickled once, by dill, so it may be a closure or hold a tokenizer. Tasks and
    results are pickled by `pickle`. `tasks` is read only a few items ahead of the results.
    A task's exception is raised here in its turn. A task whose worker was killed runs again,
    so it must be safe to repeat, and the second death raises ChildProcessError. `on_progress` gets
    what the tasks pass to `report_progress`. Closing or dropping the iterator stops the workers.

    With one worker, or one task, the work is done in this process.
    """
    return _run(function, iter(tasks), min(resolve_workers(workers), allowance()), on_progress)


def _run(
    function: Callable[[Task], Result],
    tasks: Iterator[Task],
    workers: int,
    on_progress: OnProgress | None,
) -> Iterator[Result]:
    first = list(islice(tasks, min(workers, 2)))
    in_parallel = len(first) > 1
    tasks = chain(iter(first), tasks)
    del first  # a task may be large
    if in_parallel:
        with interrupts_deferred():
            from hfplug.parallel.tasks.pool import TaskPool

        with closing(TaskPool(function, workers, on_progress)) as pool:
            yield from pool.results(tasks)
    else:
        for task in tasks:
            # A lone task may use the cores through its tokenizer.
            with allowing(workers), reporting_to(on_progress):
                result = function(task)
            yield result
