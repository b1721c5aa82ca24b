"""Do a batch in this process or across workers, by its size."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hfplug.arrays.flat import BARE, Alignment, Int64s, Rows, RowTemplate, Texts
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.dispatcher import Dispatcher
from hfplug.parallel.batch.joiners import Joiner
from hfplug.parallel.batch.meanwhile import set_chore, waiting_chore
from hfplug.parallel.batch.operations import Align, Apply, Count, Encode, Operation
from hfplug.parallel.batch.sub_batches import Slicer
from hfplug.parallel.cores import allowance, chosen_workers, resolve_workers
from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.spec.source import Source

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import Pool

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
        self._paces: dict[type, float] = {}

    def encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Rows:
        rows: Rows | None = self._share(Encode(row_template), texts, texts.nbytes)
        return self.backend.encode(texts, row_template) if rows is None else rows

    def count(self, texts: Texts) -> Int64s:
        rows: Rows | None = self._share(Count(), texts, texts.nbytes)
        return self.backend.count(texts) if rows is None else np.diff(rows.bounds)

    def align(self, texts: Texts) -> Alignment:
        """For the native backend only."""
        operation, cost = Align(), policy.COST_OF_ALIGNING * texts.nbytes
        found: Alignment | None = self._share(operation, texts, cost)
        if found is None and cost > policy.LARGEST_ALIGNING_STEP:
            slicer, joiner = operation.divide(self.backend, texts)
            while slicer:
                step = slicer.take(policy.LARGEST_ALIGNING_STEP)
                joiner.add(step, operation.run(self.backend, step.items))
            found = joiner.result()
        return found or operation.run(self.backend, texts)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """`function(task)` for each task. A task may run twice, and its errors are raised here.

        `function`, tasks and results are pickled. A task should take a millisecond or more.
        """
        results: list[Result] | None = self._share(
            Apply(function), tasks, policy.SHARE * len(tasks)
        )
        return results or [function(task) for task in tasks]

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

    def _share(self, operation: Operation, batch: Any, most_cost: int) -> Any:
        """The result, or None where the batch is better done in one go by the caller."""
        least = policy.SHARE_DURING_CHORE if waiting_chore.get() else 2 * policy.SHARE
        if most_cost < least or self._allowed() == 1:
            return None
        division = operation.divide(self.backend, batch)
        if division is None or division[0].remaining < least:
            return None
        self._cost_so_far += division[0].remaining
        if self._cost_so_far < policy.START_AFTER:
            return None
        pool = self._get_pool()
        # Another thread has the workers. `acquire(blocking=False)` could leak the lock on Ctrl-C.
        if pool.lock.locked():
            return None
        return pool.exclusively(partial(self._dispatch, pool, operation, *division))

    def _dispatch(self, pool: "Pool", operation: Operation, slicer: Slicer, joiner: Joiner) -> Any:
        count = min(self._allowed(), max(slicer.remaining // policy.SHARE, 2)) - 1
        # Ever more rarely, or many tokenizers that take turns would keep evicting each other.
        if may_evict := self._cost_so_far >= self._evict_after:
            self._evict_after = 2 * self._cost_so_far
        workers = pool.workers_for(self.source, count, may_evict)
        if slicer.remaining < policy.JOIN_MIDWAY:
            workers = [worker for worker in workers if worker.free]
        if not workers:
            return None
        chore = waiting_chore.get()
        set_chore(None)
        run, request = partial(operation.run, self.backend), (self.source.digest, operation)
        pace = self._paces.get(type(operation), policy.FIRST_PACE)
        dispatcher = Dispatcher(workers, slicer, joiner, run, request, pace)
        result = dispatcher.run(chore)
        self._paces[type(operation)] = dispatcher.pace
        return result
