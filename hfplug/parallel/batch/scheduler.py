"""Encode a batch in this process or across workers, by its size."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hfplug.arrays.flat import BARE, Int64s, Rows, RowTemplate, Texts
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.sub_batches import Joiner, Slicer
from hfplug.parallel.cores import allowance, chosen_workers, resolve_workers
from hfplug.spec.source import Source

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import Pool


class Scheduler:
    """Gives what its backend gives. `workers` is the most processes to use, the caller included."""

    def __init__(self, source: Source, backend: Backend, workers: int | None = None) -> None:
        self.source = source
        self.backend = backend
        self.workers = chosen_workers(workers)
        self._owner = os.getpid()
        self._cost_so_far = 0

    def encode(self, texts: Texts, row_template: RowTemplate = BARE) -> Rows:
        rows = self._in_parallel(texts, row_template)
        return self.backend.encode(texts, row_template) if rows is None else rows

    def count(self, texts: Texts) -> Int64s:
        rows = self._in_parallel(texts, None)
        return self.backend.count(texts) if rows is None else np.diff(rows.bounds)

    def warm_up(self) -> list[int]:
        """Start every worker now, wait until all are idle, and return their process ids."""
        count = self._allowed() - 1
        if not count:
            return []
        self._cost_so_far += policy.START_AFTER
        with self._pool.lock:
            return [worker.pid for worker in self._pool.wait_until_idle(count)]

    @cached_property
    def _most(self) -> int:
        if self.backend.name == "tokenizers":  # it has threads of its own
            return 1
        return resolve_workers(self.workers, policy.MOST_DEFAULT_PROCESSES)

    @cached_property
    def _pool(self) -> "Pool":
        from hfplug.parallel.batch.pool import pool_for

        return pool_for(self.source)

    def _allowed(self) -> int:
        return min(self._most, allowance()) if os.getpid() == self._owner else 1

    def _in_parallel(self, texts: Texts, row_template: RowTemplate | None) -> Rows | None:
        """The rows, or None where the batch is better done in one go by the caller."""
        nbytes = texts.nbytes
        if nbytes < 2 * policy.SHARE or (allowed := self._allowed()) == 1:
            return None
        slicer = Slicer(self.backend, texts, row_template.limit if row_template else None)
        cost = slicer.remaining
        if cost < 2 * policy.SHARE or nbytes > policy.MOST_BYTES_PER_COST * cost:
            return None
        self._cost_so_far += cost
        if self._cost_so_far < policy.START_AFTER:
            return None

        from hfplug.parallel.batch.dispatcher import Dispatcher

        pool = self._pool
        if not pool.lock.acquire(blocking=False):  # another thread has the workers
            return None
        try:
            workers = pool.workers(min(allowed, cost // policy.SHARE) - 1)
            if cost < policy.JOIN_MIDWAY:
                workers = [worker for worker in workers if worker.free]
            if not workers:
                return None
            return Dispatcher(
                self.backend, workers, slicer, Joiner(len(texts), cost), row_template
            ).run()
        except BaseException:
            pool.stop()  # Ctrl-C can land between any two steps of the exchange
            raise
        finally:
            pool.lock.release()
