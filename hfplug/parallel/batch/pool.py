"""The encoding workers of one tokenizer. They start on demand and live as long as it does."""

import logging
import os
import pickle
import threading
from collections import deque
from weakref import WeakValueDictionary

from hfplug.arrays.flat import RowTemplate
from hfplug.parallel.batch import policy, serving
from hfplug.parallel.batch.slots import DONE, Slot, slots_in
from hfplug.parallel.batch.sub_batches import SubBatch
from hfplug.parallel.multiprocess_internals import SharedMemory
from hfplug.parallel.processes import Worker, receive_byte, send_all, wait_readable
from hfplug.spec.source import Source


class PoolWorker(Worker):
    """A worker with its slots. It answers in the order in which it was asked."""

    def __init__(self, pickled_source: bytes) -> None:
        self._memory = SharedMemory(policy.SLOTS * policy.SLOT_BYTES)
        self._slots = slots_in(self._memory.buffer, policy.SLOTS)
        self._turn = 0
        self.queue: deque[tuple[SubBatch | None, Slot]] = deque()  # None: no longer wanted
        self.delivered = False
        self.dead = False
        # A fork would keep the caller's memory, files and sockets for as long as it lives.
        super().__init__("spawn", serving.prepare, pickled_source, self._memory, policy.SLOTS)

    @property
    def free(self) -> bool:
        return self.ready and not self.dead and len(self.queue) < len(self._slots)

    def submit(self, sub_batch: SubBatch, row_template: RowTemplate | None) -> bool:
        """False if the sub-batch is too large for a slot, or the worker has died."""
        slot = self._slots[self._turn]
        if not slot.write_request(sub_batch.texts, row_template):
            return False
        try:
            send_all(self.socket, bytes([self._turn]))
        except ConnectionError:
            self.dead = True
            return False
        self.queue.append((sub_batch, slot))
        self._turn = (self._turn + 1) % len(self._slots)
        return True

    def withdraw(self, sub_batch: SubBatch) -> None:
        """Give up on a sub-batch. Its slot stays taken until the worker has answered for it."""
        for place, (queued, slot) in enumerate(self.queue):
            if queued is sub_batch:
                slot.withdraw()
                self.queue[place] = None, slot
                return

    def next_answer(self) -> tuple[SubBatch, Slot | None] | None:
        """A sub-batch that is back, with the slot of its ids if it has any. Never waits."""
        while self.queue or not (self.ready or self.dead):
            if not (self.dead or self.is_readable()):
                break
            done = False
            try:
                if not self.ready:
                    self.ready = bool(receive_byte(self.socket))
                    break
                done = not self.dead and receive_byte(self.socket) == DONE
            except (EOFError, ConnectionError):
                self.dead = True
                continue
            self.delivered |= done
            sub_batch, slot = self.queue.popleft()
            if sub_batch:
                return sub_batch, slot if done else None
        return None


class Pool:
    """Whoever holds `lock` may use the workers."""

    def __init__(self, source: Source) -> None:
        self.lock = threading.Lock()
        self._source = source
        self._workers: list[PoolWorker] = []
        self._failed_starts = 0

    def workers(self, count: int) -> list[PoolWorker]:
        """Up to `count` workers, started if need be but not waited for."""
        for worker in self._workers[:]:
            worker.next_answer()  # nothing is wanted between calls, so this only catches up
            if worker.dead:
                worker.stop()
                self._workers.remove(worker)
                self._note_loss(worker.delivered)
        while len(self._workers) < count and self._failed_starts < policy.MOST_FAILED_STARTS:
            try:
                self._workers.append(PoolWorker(pickle.dumps(self._source)))
            except OSError:  # no process, file descriptor or shared memory is to be had
                self._note_loss(delivered=False)
        return self._workers[:count]

    def wait_until_idle(self, count: int) -> list[PoolWorker]:
        while busy := [w for w in self.workers(count) if w.queue or not w.ready]:
            wait_readable(busy, None)
        return self._workers[:count]

    def stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _note_loss(self, delivered: bool) -> None:
        self._failed_starts = 0 if delivered else self._failed_starts + 1
        if self._failed_starts == policy.MOST_FAILED_STARTS:
            logging.getLogger("hfplug").warning(
                "hfplug cannot start more worker processes, so it goes on without them. Check the "
                "limits on processes, memory and /dev/shm, or set HFPLUG_WORKERS=1."
            )


_pools: WeakValueDictionary[tuple[int, str], Pool] = WeakValueDictionary()


def pool_for(source: Source) -> Pool:
    """Copies of a tokenizer share their workers, but never across a fork."""
    return _pools.setdefault((os.getpid(), source.digest), Pool(source))
