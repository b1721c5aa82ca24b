"""Run independent tasks on a Ray cluster, which schedules them and retries those it loses."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

from hfplug.parallel.ray_internals import private_nodes
from hfplug.parallel.tasks.progress import (
    OnProgress,
    Warned,
    recording_warnings,
    reporting_to,
    warn_once,
)

Task = TypeVar("Task")
Result = TypeVar("Result")

_RETRIES = 10  # for a task whose process or machine died; an error in the task is never retried
_QUEUED = 1024  # tasks beyond those that can run, so that an autoscaler sees the demand

_worker_function: dict[str, Callable[[Any], Any]] = {}  # the latest, by its place in Ray's store


def run_ray_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order. `function` reaches each worker once.

    The cluster is the one that this process is connected to, or else the one at `RAY_ADDRESS`,
    or else a new local one. At most `workers` tasks run at a time. A task's progress arrives
    with its result.
    """
    try:
        import ray
    except ImportError:
        raise ValueError('the ray executor needs Ray: pip install ".[ray]"') from None

    with ExitStack() as cleanup:
        if not ray.is_initialized():
            cleanup.callback(ray.shutdown)
            _connect(ray, workers)
        # In a list, Ray hands over the reference and leaves the fetching to the worker.
        shared = [ray.put(ray.cloudpickle.dumps(function))]
        remote = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_task)
        running: deque[Any] = deque()
        told: set[Warned] = set()

        def next_result() -> Any:
            result, progress, warned = ray.get(running.popleft())
            warn_once(warned, told)
            if on_progress and progress:
                on_progress(progress)
            return result

        try:
            for task in tasks:
                running.append(remote.remote(shared, task))
                if len(running) >= (workers or _QUEUED + ray.cluster_resources().get("CPU", 0)):
                    yield next_result()
            while running:
                yield next_result()
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise ChildProcessError(f"Ray gave up on a task: {error}") from error
        finally:
            for reference in running:
                ray.cancel(reference)


def _run_task(shared: list[Any], task: Any) -> Any:
    import ray

    key = shared[0].hex()
    if key not in _worker_function:
        _worker_function.clear()
        _worker_function[key] = pickle.loads(ray.get(shared[0]))
    amounts: list[int] = []
    with reporting_to(amounts.append), recording_warnings() as warned:
        result = _worker_function[key](task)
    return result, sum(amounts), warned


def _connect(ray: Any, workers: int | None) -> None:
    address = os.environ.get("RAY_ADDRESS") or "local"
    quiet = {"logging_level": "warning", "log_to_driver": False}
    try:
        if address == "local":
            with private_nodes():
                ray.init(address, num_cpus=workers, include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except Exception as error:  # Ray raises no narrower type
        action = "start a local Ray" if address == "local" else f"connect to Ray at {address}"
        raise ConnectionError(f"Cannot {action}: {error}") from error
