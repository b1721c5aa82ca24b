"""Fold a corpus into its distinct words and their counts, in one pass."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.buffers import Int64s, Texts
from hfplug.corpus.progress import Advance
from hfplug.corpus.sources import Batch, Corpus, Fault, Part
from hfplug.scheduling.tasks import run_tasks
from hfplug.tokenizer import Tokenizer

Words = tuple[Texts, Int64s]
_Task = tuple[Part, ...] | list[Batch]

# A task returns every distinct word that it met, so it has to be large to be worth a worker.
TASK_BYTES = 32 << 20
_LARGEST_TASK = 8  # in units of TASK_BYTES


@dataclass
class _Tally:
    words: list[Words] = field(default_factory=list)
    nbytes: int = 0
    skipped: int = 0
    first_skipped: Fault | None = None

    def include(self, other: "_Tally") -> None:
        self.words += other.words
        self.skipped += other.skipped
        self.first_skipped = self.first_skipped or other.first_skipped
        # Folding only when the newcomers outweigh the rest keeps time and memory linear.
        if sum(len(counts) for _, counts in self.words[1:]) > len(self.words[0][1]):
            self.words = [_folded(self.words)]


def count_words(corpus: Corpus, splitter: Tokenizer, workers: int, advance: Advance) -> Words:
    """The pieces that `splitter`'s normalizer and pre-tokenizer give, as its model sees them."""
    batches = _batches(splitter, corpus.parts)
    tasks: Iterable[_Task] = ()
    if workers == 1 or splitter.backend != "native":
        tally = _count(splitter, batches, advance)
    elif runs := _runs_for_workers(corpus, workers):
        tally, tasks = _Tally(), runs
    else:
        # Only this process can read the source. If it proves long, workers count the rest.
        tally = _count(splitter, _take(batches, 2 * TASK_BYTES), advance)
        tasks = iter(lambda: list(_take(batches, TASK_BYTES)), [])
    for other in run_tasks(partial(_run_task, splitter), tasks, workers):
        tally.include(other)
        advance(other.nbytes)
    if tally.first_skipped:
        warnings.warn(
            f"Skipped {tally.skipped:,} bad record(s). The first: {tally.first_skipped.error()}",
            stacklevel=3,
        )
    return _folded(tally.words) if tally.words else (Texts.from_strings([]), np.zeros(0, np.int64))


def _runs_for_workers(corpus: Corpus, workers: int) -> list[tuple[Part, ...]]:
    if corpus.one_shot or corpus.size < TASK_BYTES:
        return []
    share = min(max(corpus.size // workers, TASK_BYTES // 2), _LARGEST_TASK * TASK_BYTES)
    runs = corpus.runs(share)
    return runs if len(runs) > 1 else []


def _batches(splitter: Tokenizer, parts: Iterable[Part]) -> Iterator[Batch]:
    return chain.from_iterable(part.batches(splitter._backend, splitter._config) for part in parts)


def _take(batches: Iterator[Batch], nbytes: int) -> Iterator[Batch]:
    for batch in batches:
        yield batch
        nbytes -= batch.texts.nbytes + batch.texts.bounds.nbytes
        if nbytes <= 0:
            return


def _run_task(splitter: Tokenizer, task: _Task) -> _Tally:
    batches = task if isinstance(task, list) else _batches(splitter, task)
    return _count(splitter, batches, lambda nbytes: None)


def _count(splitter: Tokenizer, batches: Iterable[Batch], advance: Advance) -> _Tally:
    backend: Any = splitter._backend
    counter = backend.word_counter() if backend.name == "native" else _ReferenceCounter(splitter)
    tally = _Tally()
    for batch in batches:
        counter.add(batch.texts)
        tally.nbytes += batch.texts.nbytes
        tally.skipped += len(batch.skipped)
        tally.first_skipped = tally.first_skipped or next(iter(batch.skipped), None)
        advance(batch.texts.nbytes)
    tally.words = [counter.words()]
    return tally


def _folded(tables: list[Words]) -> Words:
    """One table, in which each word has the sum of its counts."""
    if len(tables) == 1:
        return tables[0]
    encoded = pa.concat_arrays([_as_arrow(words) for words, _ in tables]).dictionary_encode()
    totals = np.zeros(len(encoded.dictionary), np.int64)
    places = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    np.add.at(totals, places, np.concatenate([counts for _, counts in tables]))
    _, bounds, data = encoded.dictionary.buffers()
    words = Texts(np.frombuffer(data, np.uint8), np.frombuffer(bounds, np.int64, len(totals) + 1))
    return words, totals


def _as_arrow(words: Texts) -> Any:
    buffers = [None, pa.py_buffer(words.bounds), pa.py_buffer(words.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(words), buffers)


class _ReferenceCounter:
    """Counts with `tokenizers`, for a pipeline that fell back to it."""

    def __init__(self, splitter: Tokenizer) -> None:
        self._normalizer = splitter._reference.normalizer
        self._pre_tokenizer = splitter._reference.pre_tokenizer
        self._counts: Counter[str] = Counter()

    def add(self, texts: Texts) -> None:
        for text in texts.strings():
            if self._normalizer is not None:
                text = self._normalizer.normalize_str(text)
            if self._pre_tokenizer is not None:
                self._counts.update(word for word, _ in self._pre_tokenizer.pre_tokenize_str(text))
            elif text:
                self._counts[text] += 1

    def words(self) -> Words:
        return Texts.from_strings(self._counts), np.fromiter(self._counts.values(), np.int64)
