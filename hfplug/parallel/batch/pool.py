"""The workers that all tokenizers in a process share. They start on demand."""

import logging
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from hfplug.parallel.batch import policy, serving
from hfplug.parallel.batch.slots import Slots, new_memory
from hfplug.parallel.batch.sub_batches import SubBatch
from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.parallel.processes import READY, Worker, can_fork, private_bytes
from hfplug.parallel.sockets import receive_byte, send_all, wait_readable
from hfplug.spec.source import Source

Result = TypeVar("Result")
Receive = Callable[[SubBatch, int | None], None]  # takes the slot of the result, if there is one


class Request(NamedTuple):
    sub_batch: SubBatch | None  # None: no longer wanted
    slot: int
    receive: Receive | None = None


class PoolWorker(Worker):
    """A worker with its slots. It answers in the order in which it was asked."""

    def __init__(self, source: Source) -> None:
        memory = new_memory(policy.SLOTS, policy.SLOT_BYTES)
        self.slots = Slots(memory, policy.SLOTS)
        self.queue: deque[Request] = deque()
        self.tokenizers: list[str] = []  # digests, the least recently used first
        self.was_useful = False  # it has delivered, or ended for lack of work
        self.dead = False
        # A fork is ready at once, with the caller's cache. A new interpreter takes 0.2 seconds.
        if can_fork() and private_bytes() <= policy.LARGEST_FORK:
            super().__init__("fork", serving.serve, memory, policy.SLOTS, source)
            self.tokenizers, self.ready = [source.digest], True
        else:
            super().__init__("spawn", serving.serve, memory, policy.SLOTS, None)

    @property
    def free(self) -> bool:
        return self.ready and not self.dead and len(self.queue) < self.slots.count

    @property
    def backlog(self) -> int:
        return sum(request.sub_batch.cost for request in self.queue if request.sub_batch)

    def load(self, source: Source) -> None:
        """Send a tokenizer. The worker takes no work until it has loaded it."""
        kept = self.tokenizers[1 - policy.TOKENIZERS_PER_WORKER :]
        self.tokenizers, self.ready = [*kept, source.digest], False
        self.send_in_background(serving.LOAD + pickle.dumps((source, kept)))

    def submit(self, sub_batch: SubBatch, request: Any, receive: Receive) -> bool:
        """False if the request cannot go into a slot, or the worker has died."""
        # The lowest free slot, so that few pages are touched and those stay in the CPU's cache.
        slot = min(set(range(self.slots.count)) - {queued.slot for queued in self.queue})
        self.slots.set_wanted(slot, True)
        try:
            if self.slots.write_request(slot, request):
                send_all(self.socket, bytes([slot]))
                self.queue.append(Request(sub_batch, slot, receive))
                return True
        except ConnectionError:
            self.dead = True
        except (OSError, pickle.PicklingError, AttributeError, TypeError):
            pass  # shared memory is short, or a task cannot be pickled
        self.slots.set_wanted(slot, False)
        return False

    def withdraw(self, sub_batch: SubBatch) -> None:
        """Give up on a sub-batch. Its slot stays taken until the worker has answered for it."""
        for place, (queued, slot, _) in enumerate(self.queue):
            if queued is sub_batch:
                self.slots.set_wanted(slot, False)
                self.queue[place] = Request(None, slot)
                return

    def collect(self) -> None:
        """Pass each answer that has come to the batch that it is for. Never waits."""
        while self.queue if self.dead else self.is_readable():
            try:
                answer = serving.SKIPPED if self.dead else receive_byte(self.socket)
            except (EOFError, ConnectionError):
                self.dead = True
                continue
            if answer == READY:
                self.ready = True
                continue
            self.was_useful |= answer in (serving.DONE, serving.RETIRED)
            if answer == serving.RETIRED:
                self.dead = True
                continue
            sub_batch, slot, receive = self.queue.popleft()
            if sub_batch and receive:
                receive(sub_batch, slot if answer == serving.DONE else None)
                self.slots.set_wanted(slot, False)


class Pool:
    """Its other methods and its workers are for use inside `exclusively`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.workers: list[PoolWorker] = []
        self.stops = 0
        self._failed_starts = 0
        self._cut_short = False

    def exclusively(self, work: Callable[[], Result]) -> Result:
        """An error ends the workers, as Ctrl-C can land between any two steps of an exchange."""
        with self.lock:
            if self._cut_short:  # a second Ctrl-C may have prevented the stop below
                self.stop()
            self._cut_short = True
            try:
                result = work()
            except BaseException:
                self.stop()
                raise
            self._cut_short = False
            return result

    def workers_for(self, source: Source, count: int, may_evict: bool) -> list[PoolWorker]:
        """Up to `count` workers that have this tokenizer or are loading it. It waits for none."""
        self._catch_up()
        while len(self.workers) < count and self._failed_starts < policy.MOST_FAILED_STARTS:
            self._start(source)
        chosen = []
        for worker in self.workers[:count]:
            known = worker.tokenizers
            if source.digest in known:
                known.sort(key=source.digest.__eq__)  # now the most recently used
            elif not (
                worker.ready
                and (may_evict or len(known) < policy.TOKENIZERS_PER_WORKER)
                and self._load(worker, source)
            ):
                continue
            chosen.append(worker)
        return chosen

    def idle_workers_for(self, source: Source, count: int) -> list[PoolWorker]:
        while True:
            chosen = self.workers_for(source, count, may_evict=True)
            if not (busy := [w for w in self.workers[:count] if w.queue or not w.ready]):
                return chosen
            wait_readable(busy)

    def stop(self) -> None:
        with interrupts_deferred():
            self.stops += 1
            while self.workers:
                self.workers.pop().stop()

    def _catch_up(self) -> None:
        for worker in self.workers[:]:
            worker.collect()
            if worker.dead:
                self._remove(worker)

    def _start(self, source: Source) -> None:
        try:
            with interrupts_deferred():
                self.workers.append(PoolWorker(source))
        except OSError:  # no process, file descriptor or shared memory is to be had
            self._note_loss(was_useful=False)
        else:
            if not self.workers[-1].tokenizers:
                self._load(self.workers[-1], source)

    def _load(self, worker: PoolWorker, source: Source) -> bool:
        try:
            with interrupts_deferred():
                worker.load(source)
        except OSError:
            self._remove(worker)
            return False
        return True

    def _remove(self, worker: PoolWorker) -> None:
        with interrupts_deferred():
            self.workers.remove(worker)
            worker.dead = True
            worker.collect()  # its sub-batches go back to their batches
            worker.stop()
        self._note_loss(worker.was_useful)

    def _note_loss(self, was_useful: bool) -> None:
        self._failed_starts = 0 if was_useful else self._failed_starts + 1
        if self._failed_starts == policy.MOST_FAILED_STARTS:
            logging.getLogger("hfplug").warning(
                "hfplug cannot start more worker processes, so it goes on without them. Check the "
                "limits on processes, memory and /dev/shm, or set HFPLUG_WORKERS=1."
            )


_pools: WeakValueDictionary[int, Pool] = WeakValueDictionary()


def shared_pool() -> Pool:
    """It lives as long as any tokenizer that has used it, and is not shared across a fork."""
    return _pools.setdefault(os.getpid(), Pool())
