"""Do a batch in this process or across workers, by its size."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from hfplug.arrays.flat import BARE, Alignment, Int64s, Rows, RowTemplate, Texts
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.dispatcher import Dispatcher, Pace
from hfplug.parallel.batch.grouping import BatchGroup
from hfplug.parallel.batch.operations import Align, Apply, Count, Encode, Operation, TextOperation
from hfplug.parallel.batch.pending import Pending
from hfplug.parallel.cores import allowance, chosen_workers, resolve_workers
from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.spec.source import Source

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import Pool, PoolWorker

Task = TypeVar("Task")
Result = TypeVar("Result")


class Scheduler:
    """Gives what its backend gives. `workers` is the most processes to use, the caller included."""

    def __init__(self, source: Source, backend: Backend, workers: int | None = None) -> None:
        self.source = source
        self.backend = backend
        self.workers = chosen_workers(workers)
        self._owner = os.getpid()
        self._pool: Pool | None = None
        self._cost_so_far = 0
        self._evict_after = 0
        self._paces: dict[type, Pace] = defaultdict(Pace)
        # By thread. A group lives as long as a result of it is wanted.
        self._groups: WeakValueDictionary[int, BatchGroup] = WeakValueDictionary()

    def encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Rows:
        rows: Rows = self._run(Encode(row_template), texts, texts.nbytes)
        return rows

    def count(self, texts: Texts) -> Int64s:
        rows: Rows = self._run(Count(), texts, texts.nbytes)
        return np.diff(rows.bounds)

    def align(self, texts: Texts) -> Alignment:
        """For the native backend only."""
        found: Alignment = self._run(Align(), texts, policy.COST_OF_ALIGNING * texts.nbytes)
        return found

    def submit_encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Pending[Rows]:
        """As `encode`, for a caller that has other work to do before it needs the ids."""
        is_small = texts.nbytes < policy.SMALL_BATCH and not (texts.continued or texts.unfinished)
        if not is_small or self.backend.may_refuse_text or self._allowed() == 1:
            return self._submit(Encode(row_template), texts, texts.nbytes)
        group = self._groups.get(threading.get_ident())
        if not (group and group.is_open and group.row_template == row_template):
            encode = partial(self.encode, row_template=row_template)
            group = self._groups[threading.get_ident()] = BatchGroup(row_template, encode)
        rows = group.add(texts)
        if group.nbytes >= policy.GROUP:
            group.send(lambda joined: self._submit(Encode(row_template), joined, joined.nbytes))
        return rows

    def submit_align(self, texts: Texts) -> Pending[Alignment]:
        return self._submit(Align(), texts, policy.COST_OF_ALIGNING * texts.nbytes)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """`function(task)` for each task. A task may run twice, and its errors are raised here.

        `function`, tasks and results are pickled. A task should take a millisecond or more.
        """
        shared = self._share(Apply(function), tasks, 2 * policy.SHARE) if len(tasks) > 1 else None
        return shared.result() if shared else [function(task) for task in tasks]

    def warm_up(self) -> list[int]:
        """Start every worker now, wait until all are idle, and return their process ids."""
        if not (count := self._allowed() - 1):
            return []
        self._cost_so_far += policy.START_AFTER
        pool = self._get_pool()
        workers = pool.exclusively(partial(pool.idle_workers_for, self.source, count))
        return [worker.pid for worker in workers]

    @cached_property
    def _most(self) -> int:
        if self.backend.name == "tokenizers":  # it has threads of its own
            return 1
        return resolve_workers(self.workers, policy.MOST_DEFAULT_PROCESSES)

    def _allowed(self) -> int:
        return min(self._most, allowance()) if os.getpid() == self._owner else 1

    def _get_pool(self) -> "Pool":
        if self._pool is None:
            with interrupts_deferred():
                from hfplug.parallel.batch.pool import shared_pool

                self._pool = shared_pool()
        return self._pool

    def _run(self, operation: TextOperation, texts: Texts, most_cost: int) -> Any:
        if most_cost < 2 * policy.SHARE:
            return operation.run(self.backend, texts)
        pace = self._paces[type(operation)]
        least = max(2 * policy.SHARE, int(policy.SHORTEST_SHARED_SECONDS / pace.seconds))
        if shared := self._share(operation, texts, least):
            return shared.result()
        start = time.perf_counter()
        result = self._run_here(operation, texts, most_cost)
        if operation.reads_all:
            pace.update(time.perf_counter() - start, most_cost)
        return result

    def _submit(self, operation: TextOperation, texts: Texts, most_cost: int) -> Pending[Any]:
        # An error must come from the call that brought the text.
        if most_cost > policy.LARGEST_PENDING_BATCH or self.backend.may_refuse_text:
            return Pending.of(self._run(operation, texts, most_cost))
        shared = self._share(operation, texts, policy.SMALLEST_SUB_BATCH, hand_over=True)
        if shared is None:
            return Pending.of(self._run_here(operation, texts, most_cost))
        return Pending(shared.result, texts.nbytes)

    def _run_here(self, operation: TextOperation, texts: Texts, most_cost: int) -> Any:
        if isinstance(operation, Align) and most_cost > policy.LARGEST_STEP:
            return _in_steps(operation, self.backend, texts)
        return operation.run(self.backend, texts)

    def _share(
        self, operation: Operation, batch: Any, least_cost: int, hand_over: bool = False
    ) -> Pending[Any] | None:
        """None where the batch is better done in one go by the caller."""
        division = operation.divide(self.backend, batch) if self._allowed() > 1 else None
        if division is None or (cost := division[0].remaining) < least_cost:
            return None
        self._cost_so_far += cost
        if self._cost_so_far < policy.START_AFTER:
            return None
        pool = self._get_pool()
        # Another thread has the workers. `acquire(blocking=False)` could leak the lock on Ctrl-C.
        if pool.lock.locked():
            return None
        run, request = partial(operation.run, self.backend), (self.source.digest, operation)

        def dispatch() -> Pending[Any] | None:
            if not (workers := self._workers_for(pool, cost)):
                return None
            dispatcher = Dispatcher(workers, *division, run, request, self._paces[type(operation)])
            if hand_over:
                dispatcher.hand_over()
            alone = partial(_in_steps, operation, self.backend, batch)
            return Pending(partial(self._finish, pool, pool.stops, dispatcher, alone))

        return pool.exclusively(dispatch)

    def _finish(
        self, pool: "Pool", stops: int, dispatcher: Dispatcher, alone: Callable[[], Any]
    ) -> Any:
        """After a fork or a stop of the workers, the batch may be half joined, so it is redone."""

        def finish() -> Any:
            return dispatcher.finish() if pool.stops == stops else None

        result = pool.exclusively(finish) if os.getpid() == self._owner else None
        return alone() if result is None else result

    def _workers_for(self, pool: "Pool", cost: int) -> list["PoolWorker"]:
        count = min(self._allowed(), max(cost // policy.SHARE, 2)) - 1
        # Ever more rarely, or many tokenizers that take turns would keep evicting each other.
        if may_evict := self._cost_so_far >= self._evict_after:
            self._evict_after = 2 * self._cost_so_far
        workers = pool.workers_for(self.source, count, may_evict)
        return [worker for worker in workers if worker.free or cost >= policy.JOIN_MIDWAY]


def _in_steps(operation: Operation, backend: Backend, batch: Any) -> Any:
    """A batch that can be divided, in this process alone. Ctrl-C can land between the steps."""
    division = operation.divide(backend, batch)
    assert division
    slicer, joiner = division
    while slicer:
        step = slicer.take(policy.LARGEST_STEP)
        joiner.add(step, operation.run(backend, step.items))
    return joiner.result()
