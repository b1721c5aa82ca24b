"""A scheduler that goes parallel on a few KB, so that the uncompiled engine can be tested too."""

from itertools import pairwise

from hfplug.parallel.batch.scheduler import Scheduler
from hfplug.parallel.sockets import wait_readable

SMALL_POLICY = {
    "SHARE": 256,
    "SHORTEST_SHARED_SECONDS": 0,
    "SMALL_BATCH": 128,
    "GROUP": 256,
    "FORKED_IDLE_SECONDS": 3600,
    "START_AFTER": 0,
    "SMALLEST_SUB_BATCH": 64,
    "LARGEST_SUB_BATCH": 1024,
}


class Watched:
    """The caller's backend. It counts the bytes that it reads, and can let workers finish first."""

    def __init__(self, backend):
        self._backend = backend
        self.nbytes = 0
        self.calls = 0
        self.before_work = lambda: None

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def encode(self, texts, *options):
        self._note(texts)
        return self._backend.encode(texts, *options)

    def align(self, texts):
        self._note(texts)
        return self._backend.align(texts)

    def count(self, texts):
        self._note(texts)
        return self._backend.count(texts)

    def _note(self, texts):
        self.before_work()
        self.nbytes += texts.nbytes
        self.calls += 1


def watched_scheduler(tok, workers=2, patient=True):
    """With `patient`, workers get their share however busy the machine is."""
    scheduler = Scheduler(tok._core.source, Watched(tok._core.backend), workers)

    def await_workers():
        for worker in scheduler._get_pool().workers:
            if worker.queue:
                wait_readable([worker], 60)

    if patient:
        scheduler.backend.before_work = await_workers
    return scheduler


def as_lists(rows):
    assert rows.bounds[0] == 0 and rows.bounds[-1] == len(rows.ids)
    return [rows.ids[start:end].tolist() for start, end in pairwise(rows.bounds)]


def alignment_as_lists(found):
    columns = found.starts, found.ends, found.words
    return as_lists(found.rows), [column.tolist() for column in columns], found.spellings
