"""Read a corpus once, as tasks that run anywhere, and add up what they measure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hfplug.core import Core
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus, Part
from hfplug.corpus.stats.aggregator import checked_total
from hfplug.corpus.stats.collectors import CountCollector, StatsCollector, StatsOptions, Totals
from hfplug.corpus.stats.estimate import Moments
from hfplug.corpus.stats.figures import Figures, map_parts
from hfplug.corpus.stats.skips import Skipped
from hfplug.parallel.cores import allowing, resolve_workers
from hfplug.parallel.tasks.local import run_tasks

OTHER_FILES = "(other files)"
_LEAST_TASK_BYTES = 8 << 20
_MOST_TASK_BYTES = 64 << 20
_TASKS_WANTED = 24
_SUMMED_AT_ONCE = 8

ScanTask = tuple[tuple[Part, str], ...]  # each part with its label in `by_file`
RunTasks = Callable[[Callable[[Any], Any], Iterable[Any], int | None], Iterable[Any]]


@dataclass(frozen=True)
class ScanResult:
    totals: list[Totals]
    skipped: Skipped
    rows: int  # the records that were read of the task's last file


@dataclass(frozen=True)
class Scanner:
    """Measures one task with each tokenizer."""

    tokenizers: Sequence[Core]
    id_limits: Sequence[int]
    options: StatsOptions

    def __call__(self, task: ScanTask, advance: Advance = lambda size: None) -> ScanResult:
        grouped = task[0][0].options.group_by is not None
        collectors = [
            CountCollector(core, self.options)
            if self.options.totals_only
            else StatsCollector(core, self.options, id_limit, grouped)
            for core, id_limit in zip(self.tokenizers, self.id_limits, strict=True)
        ]
        skipped, rows = Skipped(), [0] * len(collectors)
        for part, label in task:
            rows = rows if part.start else [0] * len(collectors)
            for collector in collectors:
                collector.begin(part, label)
            for index, batch in part.read_for_each(self.tokenizers):
                if len(batch.texts):
                    collectors[index].add(batch, rows[index])
                rows[index] += len(batch.texts) - batch.texts.unfinished + len(batch.skipped)
                if not index:
                    skipped += Skipped.of(batch.skipped)
                    advance(batch.texts.nbytes)
        return ScanResult([collector.totals() for collector in collectors], skipped, rows[0])


def plan_tasks(corpus: Corpus, max_files: int, task_bytes: int | None = None) -> list[ScanTask]:
    """The tasks depend on the corpus alone, so a sample is the same for any number of workers."""
    even = min(max(corpus.size // _TASKS_WANTED, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
    listed = set(list(dict.fromkeys(part.name for part in corpus.parts))[:max_files])
    tasks = []
    for run in corpus.runs(task_bytes or even):
        task = tuple((part, part.name if part.name in listed else OTHER_FILES) for part in run)
        # A range that starts inside a file gets its own task: `scan` shifts all its row numbers.
        head = next((index for index, part in enumerate(run) if not part.start), len(run))
        tasks += [piece for piece in (task[:head], task[head:]) if piece]
    return tasks


def scan(
    scanner: Scanner,
    tasks: list[ScanTask],
    advance: Advance,
    workers: int | None = None,
    run: RunTasks = run_tasks,
) -> list[Totals]:
    """The totals of each tokenizer. `run` has the shape of `run_tasks`."""
    sums: list[list[Figures]] = [[] for _ in scanner.tokenizers]
    moments = [Moments() for _ in scanner.tokenizers]
    skipped, rows = Skipped(), 0
    for task, result in _run(scanner, tasks, advance, workers, run):
        rows = rows if task[0][0].start else 0
        for index, totals in enumerate(result.totals):
            sums[index].append(map_parts(totals.figures, partial(_shift_rows, rows)))
            moments[index] += totals.moments
            if len(sums[index]) > _SUMMED_AT_ONCE:
                sums[index] = [checked_total(sums[index])]
        skipped += result.skipped
        rows += result.rows
    skipped = skipped.in_words()
    return [
        Totals(replace(checked_total(parts), skipped=skipped), sums_of_powers)
        for parts, sums_of_powers in zip(sums, moments, strict=True)
    ]


def _run(
    scanner: Scanner, tasks: list[ScanTask], advance: Advance, workers: int | None, run: RunTasks
) -> Iterator[tuple[ScanTask, ScanResult]]:
    one_shot = any(part.one_shot for task in tasks for part, _ in task)
    if one_shot or (run is run_tasks and min(len(tasks), resolve_workers(workers)) < 2):
        # This process reads, and the tokenizer spreads each batch over the cores.
        for task in tasks:
            with allowing(resolve_workers(workers)):
                result = scanner(task, advance)
            yield task, result
    else:
        for result, task in zip(run(scanner, tasks, workers), tasks, strict=True):
            advance(sum(part.size for part, _ in task))
            yield task, result


def _shift_rows(rows: int, stats: Figures) -> Figures:
    return replace(stats, longest=tuple(doc._replace(row=doc.row + rows) for doc in stats.longest))
