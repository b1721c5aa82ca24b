"""One batch, shared between the caller and its workers.

The caller fills the workers' free slots and encodes the next sub-batch itself, until none is left.
It never depends on a worker: it takes back whatever is late or lost, and it waits no longer than
the workers have saved it.
"""

import time

from hfplug.arrays.flat import Rows, RowTemplate
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.pool import PoolWorker
from hfplug.parallel.batch.sub_batches import Joiner, Slicer, SubBatch, work_on
from hfplug.parallel.processes import readable_by


class Dispatcher:
    def __init__(
        self,
        backend: Backend,
        workers: list[PoolWorker],
        slicer: Slicer,
        joiner: Joiner,
        row_template: RowTemplate | None,
    ) -> None:
        self._backend = backend
        self._workers = workers
        self._slicer = slicer
        self._joiner = joiner
        self._row_template = row_template
        self._processes = len(workers) + 1
        self._out: dict[SubBatch, PoolWorker] = {}  # oldest first
        self._own_seconds = 0.0
        self._own_cost = 0
        self._delivered_cost = 0

    def run(self) -> Rows:
        slicer = self._slicer
        while slicer:
            self._work_here(self._fill_slots() or slicer.take(self._own_share()))
            if len(self._joiner.early) > policy.MOST_OVERTAKING * self._processes:
                self._take_back(next(iter(self._out)))
        self._finish()
        return self._joiner.result()

    def _own_share(self) -> int:
        # At most half of what a worker gets, so that no worker runs out of work meanwhile.
        cost = min(self._slicer.remaining // self._processes, policy.LARGEST_SUB_BATCH // 2)
        return max(cost, policy.SMALLEST_SUB_BATCH)

    def _fill_slots(self) -> SubBatch | None:
        """Fill one slot of each worker in turn. Returns a sub-batch that is better done here."""
        slicer = self._slicer
        for level in range(policy.SLOTS):
            for worker in self._workers:
                if slicer.remaining < 2 * policy.SMALLEST_SUB_BATCH:
                    return None
                if len(worker.queue) > level or not worker.free:
                    continue
                cost = min(slicer.remaining // (2 * self._processes), policy.LARGEST_SUB_BATCH)
                sub_batch = slicer.take(max(cost, policy.SMALLEST_SUB_BATCH))
                backlog = sub_batch.cost + sum(queued.cost for queued, _ in worker.queue if queued)
                if backlog > 2 * slicer.remaining or not worker.submit(
                    sub_batch, self._row_template
                ):
                    return sub_batch
                self._out[sub_batch] = worker
        return None

    def _work_here(self, sub_batch: SubBatch) -> None:
        start = time.perf_counter()
        rows = work_on(self._backend, sub_batch.texts, self._row_template)
        self._own_seconds += time.perf_counter() - start
        self._own_cost += sub_batch.cost
        self._collect()  # first, so that earlier ids are joined straight from their slots
        self._joiner.add(sub_batch, rows)

    def _collect(self) -> None:
        for worker in self._workers:
            while answer := worker.next_answer():
                sub_batch, slot = answer
                del self._out[sub_batch]
                if slot is None:
                    self._work_here(sub_batch)
                else:
                    rows = slot.read_rows(
                        len(sub_batch.texts), with_ids=self._row_template is not None
                    )
                    self._joiner.add(sub_batch, rows, borrowed=True)
                    self._delivered_cost += sub_batch.cost

    def _take_back(self, sub_batch: SubBatch) -> None:
        self._out.pop(sub_batch).withdraw(sub_batch)
        self._work_here(sub_batch)

    def _finish(self) -> None:
        """Do what no worker has begun. Wait for the rest about as long as doing it would take."""
        while unbegun := [p for p, worker in self._out.items() if worker.queue[0][0] is not p]:
            self._take_back(unbegun[-1])
        if not self._out:
            return
        pace = self._own_seconds / max(self._own_cost, 1)
        saved = pace * self._delivered_cost + policy.GRACE * self._own_seconds
        deadline = time.perf_counter() + min(saved, 2 * pace * max(p.cost for p in self._out))
        while self._out:
            if readable_by(list(self._out.values()), deadline):
                self._collect()
            else:
                self._take_back(next(reversed(self._out)))
