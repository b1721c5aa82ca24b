"""Read a corpus once, as tasks that run anywhere, and add up what they measure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hfplug.core import Core
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus, Fault, Part
from hfplug.corpus.read.batches import batches_for_each
from hfplug.corpus.stats.estimate import Moments
from hfplug.corpus.stats.ledger import check_groups
from hfplug.corpus.stats.meters import CountMeter, Reading, Settings, StatsMeter
from hfplug.corpus.stats.skips import Skipped
from hfplug.corpus.stats.stats import Stats, total
from hfplug.parallel.cores import allowing, resolve_workers
from hfplug.parallel.tasks.local import run_tasks

OTHER_FILES = "(other files)"
_LEAST_TASK_BYTES = 8 << 20
_MOST_TASK_BYTES = 64 << 20
_TASKS_WANTED = 24
_SUMMED_AT_ONCE = 8

Task = tuple[tuple[Part, str], ...]  # each part with its label in `by_file`
RunTasks = Callable[[Callable[[Any], Any], Iterable[Any], int | None], Iterable[Any]]


@dataclass(frozen=True)
class Outcome:
    readings: list[Reading]
    skipped: Skipped
    rows: int  # the records that were read of the task's last file


@dataclass(frozen=True)
class Scanner:
    """Measures one task with each tokenizer."""

    tokenizers: Sequence[Core]
    id_limits: Sequence[int]
    settings: Settings

    def __call__(self, task: Task, advance: Advance = lambda size: None) -> Outcome:
        grouped = task[0][0].options.group_by is not None
        meters = [
            CountMeter(core, self.settings)
            if self.settings.totals_only
            else StatsMeter(core, self.settings, id_limit, grouped)
            for core, id_limit in zip(self.tokenizers, self.id_limits, strict=True)
        ]
        readers = [(core.backend, core.config) for core in self.tokenizers]
        skipped, row = Skipped(), 0
        for part, label in task:
            row = row if part.start else 0
            for meter in meters:
                meter.begin(part, label)
            for item in part.items():
                if isinstance(item, Fault):
                    skipped += Skipped(1, (item,))
                    row += 1
                    continue
                for index, batch in batches_for_each(item, readers):
                    meters[index].add(batch, row)
                    advance(0 if index else batch.texts.nbytes)
                row += len(batch.texts)
        return Outcome([meter.reading() for meter in meters], skipped, row)


def plan_tasks(corpus: Corpus, max_files: int, task_bytes: int | None = None) -> list[Task]:
    """The tasks depend on the corpus alone, so a sample is the same for any number of workers."""
    even = min(max(corpus.size // _TASKS_WANTED, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
    listed = set(list(dict.fromkeys(part.name for part in corpus.parts))[:max_files])
    tasks = []
    for run in corpus.runs(task_bytes or even):
        task = tuple((part, part.name if part.name in listed else OTHER_FILES) for part in run)
        # The rest of a file is a task of its own, since all its row numbers are shifted later.
        head = next((index for index, part in enumerate(run) if not part.start), len(run))
        tasks += [piece for piece in (task[:head], task[head:]) if piece]
    return tasks


def scan(
    scanner: Scanner,
    tasks: list[Task],
    advance: Advance,
    workers: int | None = None,
    run: RunTasks = run_tasks,
) -> list[Reading]:
    """One reading for each tokenizer. `run` has the shape of `run_tasks`."""
    sums: list[list[Stats]] = [[] for _ in scanner.tokenizers]
    moments = [Moments() for _ in scanner.tokenizers]
    skipped, rows = Skipped(), 0
    for task, outcome in _outcomes(scanner, tasks, advance, workers, run):
        rows = rows if task[0][0].start else 0
        for index, reading in enumerate(outcome.readings):
            sums[index].append(reading.stats._mapped(partial(_shift_rows, rows)))
            moments[index] += reading.moments
            if len(sums[index]) > _SUMMED_AT_ONCE:
                sums[index] = [_checked_total(sums[index])]
        skipped += outcome.skipped
        rows += outcome.rows
    skipped = skipped.in_words()
    return [
        Reading(replace(_checked_total(parts), skipped=skipped), sums_of_powers)
        for parts, sums_of_powers in zip(sums, moments, strict=True)
    ]


def _outcomes(
    scanner: Scanner, tasks: list[Task], advance: Advance, workers: int | None, run: RunTasks
) -> Iterator[tuple[Task, Outcome]]:
    one_shot = any(part.one_shot for task in tasks for part, _ in task)
    if one_shot or (run is run_tasks and min(len(tasks), resolve_workers(workers)) < 2):
        # This process reads, and the tokenizer spreads each batch over the cores.
        for task in tasks:
            with allowing(resolve_workers(workers)):
                outcome = scanner(task, advance)
            yield task, outcome
    else:
        for outcome, task in zip(run(scanner, tasks, workers), tasks, strict=True):
            advance(sum(part.size for part, _ in task))
            yield task, outcome


def _shift_rows(rows: int, stats: Stats) -> Stats:
    return replace(stats, longest=tuple(doc._replace(row=doc.row + rows) for doc in stats.longest))


def _checked_total(parts: list[Stats]) -> Stats:
    stats = total(parts or [Stats()])
    check_groups(len(stats.by_group))
    return stats
