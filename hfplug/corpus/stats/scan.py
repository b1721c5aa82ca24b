"""Read a corpus once, as tasks that run anywhere, and add up what they measure."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hfplug.chat import ChatOptions
from hfplug.core import Core
from hfplug.corpus.documents import read_for_each
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus, Part
from hfplug.corpus.stats.aggregator import Label, checked_total
from hfplug.corpus.stats.collectors import CountCollector, StatsCollector, StatsOptions, Totals
from hfplug.corpus.stats.estimate import Moments
from hfplug.corpus.stats.figures import Figures, map_parts
from hfplug.corpus.stats.skips import Skipped
from hfplug.parallel.tasks.local import run_tasks
from hfplug.parallel.tasks.progress import report_progress

OTHER_FILES, OTHER_SOURCES = "(other files)", "(other sources)"
_LEAST_TASK_BYTES = 8 << 20
_MOST_TASK_BYTES = 64 << 20
_TASKS_WANTED = 24
_SUMMED_AT_ONCE = 8

ScanTask = tuple[tuple[Part, Label], ...]
RunTasks = Callable[..., Iterable[Any]]  # with the parameters of `run_tasks`


@dataclass(frozen=True)
class ScanResult:
    totals: list[Totals]
    skipped: list[Skipped]
    rows: int  # the records that were read of the task's last file


@dataclass(frozen=True)
class Scanner:
    """Measures one task with each tokenizer."""

    tokenizers: Sequence[Core]
    chat_tokenizers: Sequence[Core]  # ready for chats, if the corpus is known to hold any
    id_limits: Sequence[int]
    options: StatsOptions

    def __call__(self, task: ScanTask) -> ScanResult:
        grouped = task[0][0].options.group_by is not None
        collectors = [
            CountCollector(core, chat_core, self.options)
            if self.options.totals_only
            else StatsCollector(core, chat_core, self.options, id_limit, grouped)
            for core, chat_core, id_limit in zip(
                self.tokenizers, self.chat_tokenizers, self.id_limits, strict=True
            )
        ]
        chat = ChatOptions(spans=None if self.options.totals_only else "all")
        # Each tokenizer has its own, as a template may refuse chats that another takes.
        skipped, rows = [Skipped()] * len(collectors), [0] * len(collectors)
        for part, label in task:
            rows = rows if part.start else [0] * len(collectors)
            for collector in collectors:
                collector.begin(part, label)
            for index, batch in read_for_each(part, self.tokenizers, report_progress, chat=chat):
                if len(batch.texts):
                    collectors[index].add(batch, rows[index])
                rows[index] += len(batch.texts) - batch.texts.unfinished + len(batch.skipped)
                skipped[index] += Skipped.of(batch.skipped)
        return ScanResult([collector.totals() for collector in collectors], skipped, rows[0])


def plan_tasks(corpus: Corpus, max_files: int, task_bytes: int | None = None) -> list[ScanTask]:
    """The tasks depend on the corpus alone, so a sample is the same for any number of workers."""
    even = min(max(corpus.size // _TASKS_WANTED, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
    files = labeller((part.name for part in corpus.parts), max_files, OTHER_FILES)
    sources = labeller((part.origin for part in corpus.parts), max_files, OTHER_SOURCES)
    # The figures of a lone source are those of the whole, and need not be summed twice.
    several = len({part.origin for part in corpus.parts}) > 1
    tasks = []
    for run in corpus.runs(task_bytes or even):
        task = tuple(
            (part, (sources(part.origin) if several else None, files(part.name))) for part in run
        )
        # A range that starts inside a file gets its own task: `scan` shifts all its row numbers.
        head = next((index for index, part in enumerate(run) if not part.start), len(run))
        tasks += [piece for piece in (task[:head], task[head:]) if piece]
    return tasks


def labeller(names: Iterable[str], most: int, rest: str) -> Callable[[str], str]:
    """The first `most` names are their own labels, and all others have the label `rest`."""
    listed = set(list(dict.fromkeys(names))[:most])
    return lambda name: name if name in listed else rest


def scan(
    scanner: Scanner, tasks: list[ScanTask], advance: Advance, workers: int | None, run: RunTasks
) -> list[Totals]:
    """The totals of each tokenizer."""
    sums: list[list[Figures]] = [[] for _ in scanner.tokenizers]
    moments = [Moments() for _ in scanner.tokenizers]
    rows = 0
    results: Iterable[ScanResult]
    if any(part.is_stream for task in tasks for part, _ in task):
        # A lone task runs in this process, and its tokenizer spreads each batch over the cores.
        results = (next(run_tasks(scanner, [task], workers, advance)) for task in tasks)
    else:
        results = run(scanner, tasks, workers, advance)
    with closing(results):  # type: ignore[type-var]
        for result, task in zip(results, tasks, strict=True):
            rows = rows if task[0][0].start else 0
            for index, totals in enumerate(result.totals):
                figures = map_parts(totals.figures, partial(_shift_rows, rows))
                sums[index].append(replace(figures, skipped=result.skipped[index]))
                moments[index] += totals.moments
                if len(sums[index]) > _SUMMED_AT_ONCE:
                    sums[index] = [checked_total(sums[index])]
            rows += result.rows
    return list(map(Totals, map(checked_total, sums), moments))


def _shift_rows(rows: int, stats: Figures) -> Figures:
    return replace(stats, longest=tuple(doc._replace(row=doc.row + rows) for doc in stats.longest))
