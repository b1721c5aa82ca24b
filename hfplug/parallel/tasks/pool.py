"""The processes of one `run_tasks` call. The caller only hands out tasks and takes results."""

import pickle
import socket
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import dill

from hfplug.parallel.batch import policy
from hfplug.parallel.cores import allowing
from hfplug.parallel.processes import (
    Worker,
    can_fork,
    receive_byte,
    receive_pickle,
    send_all,
    wait_readable,
)
from hfplug.parallel.tasks.messages import pickled

_END = object()


@dataclass(slots=True)
class _Job:
    task: Any
    deaths: int = 0
    done: bool = False
    result: Any = None
    error: BaseException | None = None


class TaskPool:
    def __init__(self, function: Callable[[Any], Any], size: int) -> None:
        self._function = function
        self._pickled = dill.dumps(function, recurse=True)
        self._size = size
        self._jobs: dict[Worker, _Job | None] = {}
        self._waiting: deque[_Job] = deque()

    def close(self) -> None:
        for worker in self._jobs:
            worker.stop()

    def results(self, tasks: Iterator[Any]) -> Iterator[Any]:
        window: deque[_Job] = deque()
        most = policy.TASKS_AHEAD_PER_WORKER * self._size
        while True:
            self._hand_out()
            # One task is read ahead, so that a worker that finishes need not wait for the source.
            if not self._waiting and len(window) < most and (task := next(tasks, _END)) is not _END:
                window.append(_Job(task))
                self._waiting.append(window[-1])
            elif not window:
                return
            elif not window[0].done:
                self._collect(None)
            else:
                job = window.popleft()
                if job.error is not None:
                    raise job.error
                yield job.result
                self._collect(0)

    def _hand_out(self) -> None:
        while self._waiting:
            if self._waiting[0].deaths >= policy.TRIES_PER_TASK or not self._size:
                self._run_here(self._waiting.popleft())
            elif idle := next((w for w, job in self._jobs.items() if job is None), None):
                self._jobs[idle] = self._waiting.popleft()
                if idle.ready:
                    self._send(idle)
            elif len(self._jobs) < self._size:
                self._start_worker()
            else:
                return

    def _start_worker(self) -> None:
        try:
            self._jobs[Worker("fork" if can_fork() else "spawn", _prepare, self._pickled)] = None
        except OSError:  # no process or file descriptor is to be had
            self._size = len(self._jobs)

    def _send(self, worker: Worker) -> None:
        job = self._jobs[worker]
        assert job is not None
        try:
            send_all(worker.socket, pickled(job.task))
        except ConnectionError:
            self._remove_dead(worker)

    def _collect(self, seconds: float | None) -> None:
        busy = [worker for worker, job in self._jobs.items() if job]
        for worker in wait_readable(busy, seconds) if busy else ():
            job = self._jobs[worker]
            assert job is not None
            try:
                if worker.ready:
                    job.result, job.error = receive_pickle(worker.socket)
                    job.task, job.done, self._jobs[worker] = None, True, None
                else:
                    worker.ready = bool(receive_byte(worker.socket))
                    self._send(worker)
            except (EOFError, ConnectionError):
                self._remove_dead(worker)

    def _remove_dead(self, worker: Worker) -> None:
        worker.stop()
        if not worker.ready:  # another would most likely fail to start too
            self._size -= 1
        if job := self._jobs.pop(worker):
            job.deaths += 1
            self._waiting.appendleft(job)

    def _run_here(self, job: _Job) -> None:
        try:
            with allowing(1):
                job.result = self._function(job.task)
        except Exception as error:
            job.error = error
        job.task, job.done = None, True


def _prepare(function: bytes) -> Callable[[socket.socket], None]:
    return partial(_serve, dill.loads(function))


def _serve(function: Callable[[Any], Any], end: socket.socket) -> None:
    while True:
        task = receive_pickle(end)
        try:
            reply = pickled((function(task), None))
        except BaseException as error:
            reply = pickled((None, _portable(error)))
        send_all(end, reply)
        del task, reply


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, in the nearest class that survives pickling."""
    note = "Raised in a worker process:\n" + "".join(traceback.format_tb(error.__traceback__))
    makers: list[Callable[[], object]] = [lambda: error]
    makers += [partial(kind, str(error)) for kind in type(error).__mro__]
    for make in makers:
        try:
            copy: BaseException = pickle.loads(pickle.dumps(make()))
        except Exception:
            continue
        if str(copy) == str(error):
            copy.add_note(note.rstrip())
            return copy
    return RuntimeError(repr(error))
