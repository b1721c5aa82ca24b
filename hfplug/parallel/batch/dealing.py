"""One batch, shared between the caller and its workers.

The caller deals pieces to the workers' free slots and encodes the next piece itself, until none
is left. It never depends on a worker: it takes back whatever is late or lost, and it waits no
longer than the workers have saved it.
"""

import time

from hfplug.arrays.flat import Rows, RowTemplate
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.pieces import Divider, Joiner, Piece, work_on
from hfplug.parallel.batch.pool import PoolWorker
from hfplug.parallel.processes import watch_for_news


class Deal:
    def __init__(
        self,
        backend: Backend,
        workers: list[PoolWorker],
        divider: Divider,
        joiner: Joiner,
        row_template: RowTemplate | None,
    ) -> None:
        self._backend = backend
        self._workers = workers
        self._divider = divider
        self._joiner = joiner
        self._row_template = row_template
        self._processes = len(workers) + 1
        self._out: dict[Piece, PoolWorker] = {}  # oldest first
        self._own_seconds = 0.0
        self._own_cost = 0
        self._delivered_cost = 0

    def run(self) -> Rows:
        divider = self._divider
        while divider:
            self._work_here(self._deal() or divider.take(self._own_piece_cost()))
            if len(self._joiner.early) > policy.MOST_OVERTAKING * self._processes:
                self._take_back(next(iter(self._out)))
        self._finish()
        return self._joiner.result()

    def _own_piece_cost(self) -> int:
        # At most half a worker's largest, so that no worker runs dry in the meantime.
        cost = min(self._divider.remaining // self._processes, policy.LARGEST_PIECE // 2)
        return max(cost, policy.SMALLEST_PIECE)

    def _deal(self) -> Piece | None:
        """Fill the free slots, level by level. Returns a piece that is better done here."""
        divider = self._divider
        for level in range(policy.SLOTS):
            for worker in self._workers:
                if divider.remaining < 2 * policy.SMALLEST_PIECE:
                    return None
                if len(worker.queue) > level or not worker.free:
                    continue
                cost = min(divider.remaining // (2 * self._processes), policy.LARGEST_PIECE)
                piece = divider.take(max(cost, policy.SMALLEST_PIECE))
                backlog = piece.cost + sum(queued.cost for queued, _ in worker.queue if queued)
                if backlog > 2 * divider.remaining or not worker.submit(piece, self._row_template):
                    return piece
                self._out[piece] = worker
        return None

    def _work_here(self, piece: Piece) -> None:
        start = time.perf_counter()
        rows = work_on(self._backend, piece.texts, self._row_template)
        self._own_seconds += time.perf_counter() - start
        self._own_cost += piece.cost
        self._collect()  # first, so that earlier pieces are joined straight from their slots
        self._joiner.add(piece, rows)

    def _collect(self) -> None:
        for worker in self._workers:
            while answer := worker.next_answer():
                piece, slot = answer
                del self._out[piece]
                if slot is None:
                    self._work_here(piece)
                else:
                    rows = slot.read_rows(len(piece.texts), with_ids=self._row_template is not None)
                    self._joiner.add(piece, rows, borrowed=True)
                    self._delivered_cost += piece.cost

    def _take_back(self, piece: Piece) -> None:
        self._out.pop(piece).withdraw(piece)
        self._work_here(piece)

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
            if watch_for_news(list(self._out.values()), deadline):
                self._collect()
            else:
                self._take_back(next(reversed(self._out)))
