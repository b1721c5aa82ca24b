"""One batch, shared between the caller and its workers.

The caller fills the workers' free slots and does the next sub-batch itself, until none is left.
It never depends on a worker: it takes back whatever is late or lost, and it waits no longer than
the workers have saved it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hfplug.parallel.batch import policy
from hfplug.parallel.batch.joiners import Joiner
from hfplug.parallel.batch.sub_batches import Slicer, SubBatch
from hfplug.parallel.sockets import readable_by

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import PoolWorker


@dataclass
class Pace:
    """The seconds for each unit of cost: a guess at first, and then the caller's own."""

    seconds: float = policy.FIRST_PACE

    def update(self, seconds: float, cost: int) -> None:
        if seconds and cost >= policy.SMALLEST_SUB_BATCH:  # less is too little to time
            self.seconds = seconds / cost


class Dispatcher:
    """`run` does a sub-batch's items here, and a worker is sent `(*request, items)`.

    A caller with other work to do calls `hand_over` before it, and `finish` after.
    Meanwhile the workers may serve other batches.
    """

    def __init__(
        self,
        workers: list["PoolWorker"],
        slicer: Slicer,
        joiner: Joiner,
        run: Callable[[Any], Any],
        request: tuple[Any, ...],
        pace: Pace,
    ) -> None:
        self._workers = workers
        self._slicer = slicer
        self._joiner = joiner
        self._run = run
        self._request = request
        self._pace = pace
        self._processes = len(workers) + 1
        self._out: dict[SubBatch, PoolWorker] = {}  # oldest first
        self._returned: list[SubBatch] = []  # by a worker that could not do them
        self._own_seconds = 0.0
        self._own_cost = 0
        self._delivered_cost = 0
        self._left_at: float | None = None  # when the caller turned to its other work

    def hand_over(self) -> None:
        """Leave the workers as much as a whole batch to do, and do all the rest."""
        lead = self._slicer.remaining // len(self._workers)
        share = min(max(lead // 4, 2 * policy.SHARE), policy.LARGEST_SUB_BATCH)
        self._fill_queues(lead, share)
        while self._slicer:
            self._work_here(self._slicer.take(share))
            self._fill_queues(lead, share)
        self._left_at = time.perf_counter()

    def finish(self) -> Any:
        away = 0.0 if self._left_at is None else time.perf_counter() - self._left_at
        self._collect()
        most_early = policy.MOST_OVERTAKING * max(len(self._out), policy.QUEUED * self._processes)
        while self._slicer:
            self._do_returned()
            self._work_here(self._fill_slots() or self._slicer.take(self._own_share()))
            if len(self._joiner.early) > most_early and self._out:
                self._take_back(next(iter(self._out)))
        self._await_workers(away)
        self._do_returned()
        return self._joiner.result()

    def _own_share(self) -> int:
        remaining = self._slicer.remaining
        if remaining < 2 * policy.SMALLEST_SUB_BATCH:  # no worker will get any of it
            return remaining + 1
        # At most half of what a worker gets, so that no worker runs out of work meanwhile.
        return _within_limits(min(remaining // self._processes, policy.LARGEST_SUB_BATCH // 2))

    def _worker_share(self) -> int:
        return _within_limits(self._slicer.remaining // (2 * self._processes))

    def _fill_queues(self, lead: int, share: int) -> None:
        while self._slicer:
            short = [w for w in self._workers if w.backlog < lead or len(w.queue) < policy.QUEUED]
            if not (free := [worker for worker in short if worker.free]):
                return
            sub_batch = self._slicer.take(share)
            if not self._submit(min(free, key=lambda worker: worker.backlog), sub_batch):
                self._returned.append(sub_batch)
                return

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
                is_too_much = worker.backlog + sub_batch.cost > 2 * slicer.remaining
                if is_too_much or not self._submit(worker, sub_batch):
                    return sub_batch
        return None

    def _submit(self, worker: "PoolWorker", sub_batch: SubBatch) -> bool:
        if accepted := worker.submit(sub_batch, (*self._request, sub_batch.items), self._receive):
            self._out[sub_batch] = worker
        return accepted

    def _work_here(self, sub_batch: SubBatch) -> None:
        start = time.perf_counter()
        result = self._run(sub_batch.items)
        self._own_seconds += time.perf_counter() - start
        self._own_cost += sub_batch.cost
        self._pace.update(self._own_seconds, self._own_cost)
        self._collect()  # first, so that earlier ids are joined straight from their slots
        self._joiner.add(sub_batch, result)

    def _collect(self) -> None:
        for worker in self._workers:
            worker.collect()

    def _receive(self, sub_batch: SubBatch, slot: int | None) -> None:
        """This may run during another batch's call, so it does none of the work."""
        worker = self._out.pop(sub_batch)
        if slot is None:
            self._returned.append(sub_batch)
        else:
            borrow = self._joiner.can_borrow(sub_batch)
            self._joiner.add(sub_batch, worker.slots.read(slot, borrow=borrow))
            self._delivered_cost += sub_batch.cost

    def _do_returned(self) -> None:
        while self._returned:
            self._work_here(self._returned.pop(0))

    def _take_back(self, sub_batch: SubBatch) -> None:
        self._out.pop(sub_batch).withdraw(sub_batch)
        self._work_here(sub_batch)

    def _await_workers(self, away: float) -> None:
        """Do what no worker has begun. Wait for the rest about as long as doing it would take."""
        while unbegun := [s for s, w in self._out.items() if w.queue[0].sub_batch is not s]:
            self._take_back(unbegun[-1])
        if not self._out:
            return
        saved = self._pace.seconds * self._delivered_cost + away
        longest = self._pace.seconds * max(sub_batch.cost for sub_batch in self._out)
        deadline = time.perf_counter() + min(saved + policy.GRACE * self._own_seconds, 2 * longest)
        while self._out:
            if readable_by(list(self._out.values()), deadline):
                self._collect()
            else:
                self._take_back(next(reversed(self._out)))


def _within_limits(cost: int) -> int:
    return max(min(cost, policy.LARGEST_SUB_BATCH), policy.SMALLEST_SUB_BATCH)
