"""One batch, shared between the caller and its workers.

The caller fills the workers' free slots and does the next sub-batch itself, until none is left.
It never depends on a worker: it takes back whatever is late or lost, and it waits no longer than
the workers have saved it.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hfplug.parallel.batch import policy
from hfplug.parallel.batch.joiners import Joiner
from hfplug.parallel.batch.meanwhile import Chore
from hfplug.parallel.batch.sub_batches import Slicer, SubBatch
from hfplug.parallel.sockets import readable_by

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import PoolWorker


class Dispatcher:
    """`run` does a sub-batch's items here, and a worker is sent `(*request, items)`.

    `pace` is the seconds for each unit of cost: a guess at first, and then the caller's own.
    """

    def __init__(
        self,
        workers: list["PoolWorker"],
        slicer: Slicer,
        joiner: Joiner,
        run: Callable[[Any], Any],
        request: tuple[Any, ...],
        pace: float,
    ) -> None:
        self.pace = pace
        self._workers = workers
        self._slicer = slicer
        self._joiner = joiner
        self._run = run
        self._request = request
        self._processes = len(workers) + 1
        self._out: dict[SubBatch, PoolWorker] = {}  # oldest first
        self._own_seconds = 0.0
        self._own_cost = 0
        self._delivered_cost = 0
        self._chore_seconds = 0.0

    def run(self, chore: Chore | None = None) -> Any:
        if chore:
            self._do_chore(chore)
        most_early = policy.MOST_OVERTAKING * max(len(self._out), policy.QUEUED * self._processes)
        while self._slicer:
            self._work_here(self._fill_slots() or self._slicer.take(self._own_share()))
            if len(self._joiner.early) > most_early:
                self._take_back(next(iter(self._out)))
        self._finish()
        return self._joiner.result()

    def _do_chore(self, chore: Chore) -> None:
        """First give each worker enough to stay busy until the chore is done."""
        slicer, refused = self._slicer, None
        needs = {worker: int(chore.seconds / self.pace) for worker in self._workers if worker.free}
        is_small = slicer.remaining < 3 * policy.SHARE
        while needs and slicer and not refused:
            worker = max(needs, key=needs.__getitem__)
            cost = min(needs[worker], slicer.remaining // len(needs))
            if is_small:  # one hand-off, of a size at which both sides finish together
                cost = (slicer.remaining + needs[worker] - policy.COST_OF_HAND_OFF) // 2
            elif cost > 2 * policy.SHARE:
                cost //= 2  # so that what the caller may have to wait for afterwards is small
            sub_batch = slicer.take(max(_within_limits(cost), self._worker_share()))
            refused = None if self._submit(worker, sub_batch) else sub_batch
            needs[worker] -= sub_batch.cost
            if is_small or needs[worker] < -sub_batch.cost // 2 or not worker.free:
                del needs[worker]
        start = time.perf_counter()
        chore.run()
        self._chore_seconds = time.perf_counter() - start
        self._collect()
        if refused:
            self._work_here(refused)

    def _own_share(self) -> int:
        remaining = self._slicer.remaining
        if remaining < 2 * policy.SMALLEST_SUB_BATCH:  # no worker will get any of it
            return remaining + 1
        # At most half of what a worker gets, so that no worker runs out of work meanwhile.
        return _within_limits(min(remaining // self._processes, policy.LARGEST_SUB_BATCH // 2))

    def _worker_share(self) -> int:
        return _within_limits(self._slicer.remaining // (2 * self._processes))

    def _fill_slots(self) -> SubBatch | None:
        """Fill one slot of each worker in turn. Returns a sub-batch that is better done here."""
        slicer = self._slicer
        for queued in range(policy.QUEUED):
            for worker in self._workers:
                if slicer.remaining < 2 * policy.SMALLEST_SUB_BATCH:
                    return None
                if len(worker.queue) > queued or not worker.free:
                    continue
                sub_batch = slicer.take(self._worker_share())
                backlog = sub_batch.cost + sum(other.cost for other, _ in worker.queue if other)
                if backlog > 2 * slicer.remaining or not self._submit(worker, sub_batch):
                    return sub_batch
        return None

    def _submit(self, worker: "PoolWorker", sub_batch: SubBatch) -> bool:
        if accepted := worker.submit(sub_batch, (*self._request, sub_batch.items)):
            self._out[sub_batch] = worker
        return accepted

    def _work_here(self, sub_batch: SubBatch) -> None:
        start = time.perf_counter()
        result = self._run(sub_batch.items)
        self._own_seconds += time.perf_counter() - start
        self._own_cost += sub_batch.cost
        if self._own_cost >= policy.SMALLEST_SUB_BATCH and self._own_seconds:
            self.pace = self._own_seconds / self._own_cost
        self._collect()  # first, so that earlier ids are joined straight from their slots
        self._joiner.add(sub_batch, result)

    def _collect(self) -> None:
        for worker in self._workers:
            while answer := worker.next_answer():
                sub_batch, slot, done = answer
                del self._out[sub_batch]
                if done:
                    borrow = self._joiner.can_borrow(sub_batch)
                    self._joiner.add(sub_batch, worker.slots.read(slot, borrow=borrow))
                    self._delivered_cost += sub_batch.cost
                worker.slots.set_wanted(slot, False)
                if not done:
                    self._work_here(sub_batch)

    def _take_back(self, sub_batch: SubBatch) -> None:
        self._out.pop(sub_batch).withdraw(sub_batch)
        self._work_here(sub_batch)

    def _finish(self) -> None:
        """Do what no worker has begun. Wait for the rest about as long as doing it would take."""
        while unbegun := [s for s, worker in self._out.items() if worker.queue[0][0] is not s]:
            self._take_back(unbegun[-1])
        if not self._out:
            return
        saved = self.pace * self._delivered_cost + self._chore_seconds
        longest = self.pace * max(sub_batch.cost for sub_batch in self._out)
        deadline = time.perf_counter() + min(saved + policy.GRACE * self._own_seconds, 2 * longest)
        while self._out:
            if readable_by(list(self._out.values()), deadline):
                self._collect()
            else:
                self._take_back(next(reversed(self._out)))


def _within_limits(cost: int) -> int:
    return max(min(cost, policy.LARGEST_SUB_BATCH), policy.SMALLEST_SUB_BATCH)
