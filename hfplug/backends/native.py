"""The engine, behind the interface of a backend."""

import json
import os
from functools import cached_property
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np

from hfplug.arrays.flat import BARE, Alignment, Bytes, Int32s, Int64s, Rows, RowTemplate, Texts
from hfplug.arrays.vecs import from_vec, reserved_vec, to_vec
from hfplug.engine.aligner import Aligner
from hfplug.engine.cache import BUCKET_BYTES, MOST_BUCKETS, Cache
from hfplug.engine.encoder import new_encoder
from hfplug.engine.models.base import MISSING
from hfplug.engine.output import NO_LIMIT, Sink
from hfplug.engine.tables import Tables

HEADROOM = 1.3


class Engine:
    def __init__(self, tables: Tables, buckets: int) -> None:
        self._tables = tables
        self._buckets = buckets
        cache = Cache(reserved_vec, buckets, 2 * buckets)
        cache.seed(tables.seeds)
        self.encoder = new_encoder(tables, cache)

    @cached_property
    def aligner(self) -> Aligner:
        # Records are long, so they fill the room for spilled ids with an eighth of the chunks.
        cache = Cache(reserved_vec, max(self._buckets // 8, 1), 2 * self._buckets)
        return Aligner(self._tables, self.encoder.pipeline, cache)


class NativeBackend:
    """One engine with one cache. Threads take turns, as compiled code holds the GIL anyway."""

    name = "native"

    def __init__(self, tables: Tables, buckets: int = MOST_BUCKETS) -> None:
        self.row_template = RowTemplate(tuple(tables.prefix), tuple(tables.suffix))
        self.post_processor: dict[str, Any] | None = json.loads(tables.post_processor)
        self.token_widths: Int32s = from_vec(tables.widths)
        self.composes = tables.composes
        self.may_refuse_text = tables.model.unknown == MISSING
        self._tables = tables
        self._buckets = buckets
        self._ids_per_byte = 0.5  # in the last batch, which sizes the next one's buffer
        self._idle: Engine | None = self._new_engine()
        self._lock = Lock()
        _BACKENDS.add(self)

    def encode(
        self, texts: Texts, row_template: RowTemplate = BARE, out: Int32s | None = None
    ) -> Rows:
        special = len(texts) * row_template.special_tokens
        expected = int(texts.nbytes * self._ids_per_byte * HEADROOM)
        if row_template.limit is not None:
            expected = min(expected, len(texts) * row_template.limit)
        ids = _IdBuffer(expected + special, out)
        bounds = self._run(texts, row_template, ids.append)
        if row_template.limit is None and texts.nbytes > 0:
            self._ids_per_byte = min(bounds.item(-1) / texts.nbytes, 1.0)
        return Rows(ids.finish(), bounds)

    def count(self, texts: Texts) -> Int64s:
        return np.diff(self._run(texts, BARE, _discard))

    def encode_one(self, text: bytes, row_template: RowTemplate = BARE) -> list[int]:
        with self._lock:
            engine = self._take()
            ids = engine.encoder.encode_one(
                text, row_template.prefix, row_template.suffix, _limit(row_template)
            )
            self._idle = engine
        return ids

    def next_cut(self, data: Bytes, start: int, end: int) -> int:
        with self._lock:
            engine = self._take()
            cut = engine.encoder.next_cut(data.data, start, end)
            self._idle = engine
        return cut

    def align(self, texts: Texts) -> Alignment:
        """Whole documents' ids, with offsets and word numbers."""
        data, bounds = texts.data.data, to_vec(texts.bounds, np.int64)
        with self._lock:
            engine = self._take()
            row_ends = from_vec(engine.aligner.align(data, bounds)).copy()
            found = engine.aligner.output
            columns = found.ids, found.starts, found.ends, found.words
            ids, starts, ends, words = (from_vec(c.items)[: row_ends[-1]].copy() for c in columns)
            spellings = found.spellings
            found.release()
            self._idle = engine
        return Alignment(Rows(ids, row_ends), starts, ends, words, spellings)

    def reserve_cache(self, size: int) -> None:
        """Grow the cache to this many bytes now, and not in the middle of a batch."""
        with self._lock:
            engine = self._take()
            engine.encoder.cache.reserve(size // BUCKET_BYTES)
            self._idle = engine

    def renew_lock(self) -> None:
        self._lock = Lock()

    def _run(self, texts: Texts, row_template: RowTemplate, sink: Sink) -> Int64s:
        data, bounds = texts.data.data, to_vec(texts.bounds, np.int64)
        prefix, suffix, limit = row_template.prefix, row_template.suffix, _limit(row_template)
        with self._lock:
            engine = self._take()
            ends = engine.encoder.encode(
                data, bounds, texts.continued, texts.unfinished, prefix, suffix, limit, sink
            )
            self._idle = engine
        return from_vec(ends).copy()

    def _take(self) -> Engine:
        """A call puts it back only at its end: Ctrl-C or a fork may leave it half written."""
        engine, self._idle = self._idle, None
        return engine or self._new_engine()

    def _new_engine(self) -> Engine:
        return Engine(self._tables, self._buckets)


class _IdBuffer:
    """Collects the blocks of ids that the engine passes on. Untouched room costs no memory."""

    def __init__(self, capacity: int, out: Int32s | None) -> None:
        self._ids = np.empty(capacity, np.int32) if out is None else out
        self._out = out
        self._size = 0

    def append(self, block: Any, count: int) -> None:
        start, end = self._size, self._size + count
        if end > len(self._ids):
            grown = np.empty(end + end // 2, np.int32)
            grown[:start] = self._ids[:start]
            self._ids = grown
        self._ids[start:end] = np.frombuffer(block, np.int32, count)
        self._size = end

    def finish(self) -> Int32s:
        # A buffer that is freed at its full size can be used again without touching new pages.
        if self._ids is self._out or len(self._ids) < 2 * self._size:
            return self._ids[: self._size]
        self._ids.resize(self._size, refcheck=False)
        return self._ids


def _discard(block: Any, count: int) -> None:
    """Counting too comes back to Python for each block, where Ctrl-C can stop it."""


def _limit(row_template: RowTemplate) -> int:
    return NO_LIMIT if row_template.limit is None else min(row_template.limit, NO_LIMIT)


_BACKENDS: WeakSet[NativeBackend] = WeakSet()


def _unlock_in_child() -> None:
    """A thread that held a lock is gone after a fork."""
    for backend in _BACKENDS:
        backend.renew_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
