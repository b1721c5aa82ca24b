"""Encode a batch in this process or across workers, by its size."""

from hfplug.backends.base import Backend
from hfplug.buffers import BARE, Frame, Int64s, Rows, Texts
from hfplug.spec.source import Source


class Scheduler:
    def __init__(self, source: Source, backend: Backend, workers: int | None = None) -> None:
        self.source = source
        self.backend = backend
        self.workers = workers

    def encode(self, texts: Texts, frame: Frame = BARE) -> Rows:
        return self.backend.encode(texts, frame)

    def count(self, texts: Texts) -> Int64s:
        return self.backend.count(texts)
