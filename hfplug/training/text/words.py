"""Fold a corpus into its distinct words and their counts, in one pass."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

from hfplug.core import Core
from hfplug.corpus.documents import DocumentBatch, read_documents
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus, Fault, Part
from hfplug.parallel.tasks.local import run_tasks
from hfplug.parallel.tasks.progress import report_progress
from hfplug.training.text.counters import FallbackCounter, NativeCounter, Words, add_up

_Task = tuple[Part, ...] | list[DocumentBatch]

# A task starts with a cold cache and returns every distinct word that it met, so it has to be
# large to be worth a worker.
TASK_BYTES = 64 << 20
_LARGEST_TASK = 8  # in units of TASK_BYTES


@dataclass
class _Counts:
    tables: list[Words]
    skipped: int = 0
    first_skipped: Fault | None = None

    def include(self, other: "_Counts") -> None:
        self.tables += other.tables
        self.skipped += other.skipped
        self.first_skipped = self.first_skipped or other.first_skipped
        # Adding up only when the newcomers outweigh the rest keeps time and memory linear.
        if sum(map(len, self.tables[1:])) > len(self.tables[0]):
            self.tables = [add_up(self.tables)]


def count_words(corpus: Corpus, splitter: Core, workers: int, advance: Advance) -> Words:
    """The pieces that `splitter`'s normalizer and pre-tokenizer give, as its model sees them."""
    batches = _batches(corpus.parts, splitter, advance)
    tasks: Iterable[_Task] = ()
    if workers == 1 or splitter.backend.name != "native":
        counts = _count(splitter, batches)
    elif runs := _runs_for_workers(corpus, workers):
        counts, tasks = _Counts([]), runs
    else:
        # Only this process can read the source. If it proves long, workers count the rest.
        counts = _count(splitter, _take(batches, 2 * TASK_BYTES))
        tasks = iter(lambda: list(_take(batches, TASK_BYTES)), [])
    for other in run_tasks(partial(_run_task, splitter), tasks, workers, advance):
        counts.include(other)
    corpus.check_unchanged()
    if counts.first_skipped:
        warnings.warn(
            f"Skipped {counts.skipped:,} bad record(s). The first: {counts.first_skipped.error()}",
            stacklevel=3,
        )
    return add_up(counts.tables)


def _runs_for_workers(corpus: Corpus, workers: int) -> list[tuple[Part, ...]]:
    if corpus.is_stream or corpus.size < TASK_BYTES:
        return []
    share = min(max(corpus.size // workers, TASK_BYTES // 2), _LARGEST_TASK * TASK_BYTES)
    runs = corpus.runs(share)
    return runs if len(runs) > 1 else []


def _batches(parts: Iterable[Part], splitter: Core, advance: Advance) -> Iterator[DocumentBatch]:
    return chain.from_iterable(read_documents(part, splitter, advance) for part in parts)


def _take(batches: Iterator[DocumentBatch], nbytes: int) -> Iterator[DocumentBatch]:
    for batch in batches:
        yield batch
        nbytes -= batch.texts.nbytes + batch.texts.bounds.nbytes
        if nbytes <= 0:
            return


def _run_task(splitter: Core, task: _Task) -> _Counts:
    batches = task if isinstance(task, list) else _batches(task, splitter, report_progress)
    return _count(splitter, batches)


def _count(splitter: Core, batches: Iterable[DocumentBatch]) -> _Counts:
    is_native = splitter.backend.name == "native"
    counter = (NativeCounter if is_native else FallbackCounter)(splitter.source)
    counts = _Counts([])
    for batch in batches:
        counter.add(batch.texts)
        counts.skipped += len(batch.skipped)
        counts.first_skipped = counts.first_skipped or next(iter(batch.skipped), None)
    counts.tables.append(counter.words())
    return counts
