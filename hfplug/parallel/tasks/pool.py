"""The processes of one `run_tasks` call. The caller only hands out tasks and takes results."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dill

from hfplug.parallel.batch import policy
from hfplug.parallel.cores import allowing
from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.parallel.messages import pickled
from hfplug.parallel.processes import Worker, can_fork
from hfplug.parallel.sockets import receive_byte, receive_pickle, send_all, wait_readable
from hfplug.parallel.tasks.progress import OnProgress, Warned, reporting_to, warn_once
from hfplug.parallel.tasks.serving import PROGRESS, PROGRESS_BYTES, RESULT, serve

_END = object()
_KILLED = (
    "A worker process was killed each time it ran one of the tasks, most often because memory ran "
    "out. Use fewer workers or more memory, or divide the largest documents."
)


@dataclass(slots=True)
class _TaskState:
    task: Any
    deaths: int = 0
    progress: int = 0  # the most that any attempt has reported
    done: bool = False
    result: Any = None
    error: BaseException | None = None


class TaskPool:
    def __init__(
        self, function: Callable[[Any], Any], size: int, on_progress: OnProgress | None
    ) -> None:
        self._function = function
        self._pickled = dill.dumps(function, recurse=True)
        self._size = size
        self._on_progress = on_progress
        self._assigned: dict[Worker, _TaskState | None] = {}
        self._waiting: deque[_TaskState] = deque()
        self._told: set[Warned] = set()

    def close(self) -> None:
        with interrupts_deferred():
            for worker in self._assigned:
                worker.stop()

    def results(self, tasks: Iterator[Any]) -> Iterator[Any]:
        window: deque[_TaskState] = deque()
        most = policy.TASKS_AHEAD_PER_WORKER * self._size
        while True:
            self._hand_out()
            # One task is read ahead, so that a worker that finishes need not wait for the source.
            if not self._waiting and len(window) < most and (task := next(tasks, _END)) is not _END:
                window.append(_TaskState(task))
                self._waiting.append(window[-1])
            elif not window:
                return
            elif not window[0].done:
                self._collect()
            else:
                state = window.popleft()
                if state.error is not None:
                    raise state.error
                yield state.result
                self._collect(wait=False)

    def _hand_out(self) -> None:
        while self._waiting:
            state = self._waiting[0]
            if state.deaths >= policy.TRIES_PER_TASK or (state.deaths and not self._size):
                self._waiting.popleft()
                state.error, state.done = ChildProcessError(_KILLED), True
            elif not self._size:
                self._run_here(self._waiting.popleft())
            elif idle := next((w for w, state in self._assigned.items() if state is None), None):
                if idle.ready and idle.is_readable():  # it died between tasks
                    self._remove_dead(idle)
                    continue
                self._assigned[idle] = self._waiting.popleft()
                if idle.ready:
                    self._send(idle, state)
            elif len(self._assigned) < self._size:
                self._start_worker()
            else:
                return

    def _start_worker(self) -> None:
        try:
            with interrupts_deferred():
                if can_fork():
                    worker = Worker("fork", serve, self._pickled)
                else:
                    worker = Worker("spawn", serve, None)
                    worker.send_in_background(pickle.dumps(self._pickled))
                self._assigned[worker] = None
        except OSError:  # no process or file descriptor is to be had
            self._size = len(self._assigned)

    def _send(self, worker: Worker, state: _TaskState) -> None:
        try:
            send_all(worker.socket, pickled(state.task))
        except ConnectionError:
            self._remove_dead(worker)

    def _collect(self, wait: bool = True) -> None:
        busy = {worker: state for worker, state in self._assigned.items() if state}
        for worker in wait_readable(list(busy)) if wait and busy else busy:
            while self._assigned.get(worker) and worker.is_readable():
                self._receive(worker, busy[worker])

    def _receive(self, worker: Worker, state: _TaskState) -> None:
        total = 0
        try:
            kind = receive_byte(worker.socket)
            if kind == PROGRESS:
                total = int.from_bytes(
                    b"".join(map(receive_byte, [worker.socket] * PROGRESS_BYTES))
                )
            elif kind == RESULT:
                state.result, state.error, warned = receive_pickle(worker.socket)
                warn_once(warned, self._told)
                state.task, state.done, self._assigned[worker] = None, True, None
            else:
                worker.ready = True
                self._send(worker, state)
        except (EOFError, ConnectionError):
            self._remove_dead(worker)
        if self._on_progress and total > state.progress:
            self._on_progress(total - state.progress)
            state.progress = total

    def _remove_dead(self, worker: Worker) -> None:
        worker.stop()
        if not worker.ready:  # another would most likely fail to start too
            self._size -= 1
        if state := self._assigned.pop(worker):
            state.deaths += worker.ready
            self._waiting.appendleft(state)

    def _run_here(self, state: _TaskState) -> None:
        try:
            with allowing(1), reporting_to(self._on_progress):
                state.result = self._function(state.task)
        except Exception as error:
            state.error = error
        state.task, state.done = None, True
