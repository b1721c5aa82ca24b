"""From a corpus and tokenizers to each one's figures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from hfplug.core import Core
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import Corpus
from hfplug.corpus.stats.collectors import StatsOptions, Totals
from hfplug.corpus.stats.estimate import RatioEstimate
from hfplug.corpus.stats.figures import Figures, map_parts
from hfplug.corpus.stats.scan import RunTasks, Scanner, plan_tasks, scan
from hfplug.corpus.stats.skips import Skipped
from hfplug.corpus.stats.tokenizer_info import TokenizerInfo
from hfplug.parallel.tasks.local import run_tasks
from hfplug.tokenizer import chat_core_of

_LEAST_SAMPLE = 2


def measure(
    corpus: Corpus,
    tokenizers: Mapping[str, Core],
    options: StatsOptions,
    *,
    workers: int | None = None,
    quiet: bool = False,
    run: RunTasks = run_tasks,
    task_bytes: int | None = None,
) -> dict[str, Figures | RatioEstimate]:
    """Each tokenizer's result. `run` decides where tasks run, unless the corpus is a stream."""
    if options.share is not None and not 0 < options.share <= 1:
        raise ValueError(
            f"`sample=` is a share of the documents, such as 0.01, not {options.share}."
        )
    if options.seed < 0:
        raise ValueError(f"`seed=` cannot be negative, as {options.seed} is.")
    id_limits = [0 if options.totals_only else core.id_limit for core in tokenizers.values()]
    cores = list(tokenizers.values())
    corpus, kind = corpus.peek()
    # A chat's pipeline may need the model's files, which a worker may not have.
    scanner = Scanner(
        cores, cores if kind == "text" else [*map(chat_core_of, cores)], id_limits, options
    )
    tasks = plan_tasks(corpus, options.max_files, task_bytes)
    with show_progress("Tokenizing", corpus.size, quiet=quiet) as advance:
        totals = scan(scanner, tasks, advance, workers, run)
    corpus.check_unchanged()
    if len(origins := {part.origin for part in corpus.parts}) == 1:
        totals = [replace(one, figures=as_one_source(one.figures, *origins)) for one in totals]
    return {
        name: _finish(one, name, core, options)
        for one, (name, core) in zip(totals, tokenizers.items(), strict=True)
    }


def as_one_source(figures: Figures, source: str) -> Figures:
    flat = replace(figures, by_group={}, by_file={}, by_size={}, skipped=Skipped())
    return replace(figures, by_source={source: flat})


def _finish(
    totals: Totals, name: str, core: Core, options: StatsOptions
) -> Figures | RatioEstimate:
    info = TokenizerInfo(name) if options.totals_only else TokenizerInfo.of(name, core)
    label = partial(replace, vocabulary=info, add_special_tokens=options.add_special_tokens)
    exact = replace(map_parts(totals.figures, label), skipped=totals.figures.skipped.in_words())
    if options.share is None:
        return exact
    if totals.moments.left_out and exact.documents - exact.empty < _LEAST_SAMPLE:
        raise ValueError(
            f"The sample has {exact.documents} of {exact.documents + totals.moments.left_out:,} "
            "documents, too few to estimate from. Raise `sample=`, or leave it out."
        )
    return RatioEstimate(exact, options.share, totals.moments)
