"""`hfplug.stats`: from a source and tokenizers to results."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hfplug.core import Core
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import Corpus, ReadOptions, open_corpus
from hfplug.corpus.stats.comparison import Comparison
from hfplug.corpus.stats.estimate import Estimate
from hfplug.corpus.stats.meters import Reading, Settings
from hfplug.corpus.stats.scan import RunTasks, Scanner, plan_tasks, scan
from hfplug.corpus.stats.stats import Stats
from hfplug.corpus.stats.vocabulary import Vocabulary
from hfplug.parallel.tasks.executors import executor_named
from hfplug.parallel.tasks.local import run_tasks
from hfplug.tokenizer import core_of

MAX_FILES = 200
_LEAST_SAMPLE = 2


def stats(
    source: Any,
    tok: Any,
    *,
    add_special_tokens: bool = True,
    sample: float | None = None,
    seed: int = 0,
    max_files: int = MAX_FILES,
    workers: int | None = None,
    executor: str = "local",
    progress: bool = True,
    **read_options: Any,
) -> Any:
    """Measure a corpus in one pass, and return its `Stats`.

    `source` is a dataset, an iterable of texts, a path, folder, glob or URL, a list of `Path`s,
    or a hub dataset's name. `tok` is a tokenizer or its name. A list or dict of them gives a
    `Comparison`. With `sample`, each document is tokenized with that chance, and the result is an
    `Estimate`. `by_file` lists the first `max_files` files apart, and the rest together.
    `executor="ray"` runs it on a Ray cluster.

    The `read_options` are `column="text"`, `group_by`, `input_format`, `lines`, `separator`,
    `delimiter`, `no_quotes`, `field`, `encoding`, `split`, `subset` and `skip_bad`.
    """
    corpus = open_corpus(source, ReadOptions.given_to(stats, read_options))
    run = executor_named(executor, for_stream=corpus.one_shot)
    several = isinstance(tok, list | tuple | Mapping)
    tokenizers = _by_name(tok if several else [tok])
    settings = Settings(add_special_tokens, share=sample, seed=seed)
    workers = workers if workers is not None else next(iter(tokenizers.values())).workers
    results = measure(
        corpus,
        tokenizers,
        settings,
        max_files=max_files,
        workers=workers,
        quiet=not progress,
        run=run,
    )
    first = next(iter(results.values()))
    if first.skipped:
        warnings.warn(str(first.skipped), stacklevel=2)
    return results if several else first


def _by_name(toks: Any) -> dict[str, Core]:
    if not toks:
        raise ValueError("Give at least one tokenizer.")
    if isinstance(toks, Mapping):
        return {str(name): core_of(tok) for name, tok in toks.items()}
    named: dict[str, Core] = {}
    for number, tok in enumerate(toks, 1):
        is_name = isinstance(tok, str | os.PathLike)
        name = os.fspath(tok) if is_name else getattr(tok, "name_or_path", "")
        if not name or name in named:
            name = f"tokenizer {number}" if len(toks) > 1 else "tokenizer"
        named[name] = core_of(tok)
    return named


def measure(
    corpus: Corpus,
    tokenizers: Mapping[str, Core],
    settings: Settings,
    *,
    max_files: int = MAX_FILES,
    workers: int | None = None,
    quiet: bool = False,
    run: RunTasks = run_tasks,
    task_bytes: int | None = None,
) -> Comparison:
    """Each tokenizer's result. `run` decides where tasks run, unless the corpus is one-shot."""
    if settings.share is not None and not 0 < settings.share <= 1:
        raise ValueError(f"sample is a share of the documents, such as 0.01, not {settings.share}.")
    if settings.seed < 0:
        raise ValueError(f"seed cannot be negative, as {settings.seed} is.")
    vocabularies = [
        Vocabulary(name) if settings.totals_only else Vocabulary.of(name, tok)
        for name, tok in tokenizers.items()
    ]
    row_templates = (tok.backend.row_template for tok in tokenizers.values())
    id_limits = list(map(Vocabulary.id_limit, vocabularies, row_templates))
    scanner = Scanner(list(tokenizers.values()), id_limits, settings)
    tasks = plan_tasks(corpus, max_files, task_bytes)
    with show_progress("Tokenizing", corpus.size, quiet=quiet) as advance:
        readings = scan(scanner, tasks, advance, workers, run)
    results = map(partial(_result, settings), readings, vocabularies)
    return Comparison(dict(zip(tokenizers, results, strict=True)))


def _result(settings: Settings, reading: Reading, vocabulary: Vocabulary) -> Stats | Estimate:
    special = settings.add_special_tokens
    exact = reading.stats._mapped(
        partial(replace, vocabulary=vocabulary, add_special_tokens=special)
    )
    if settings.share is None:
        return exact
    if reading.moments.left_out and exact.documents - exact.empty < _LEAST_SAMPLE:
        raise ValueError(
            f"The sample has {exact.documents} of {exact.documents + reading.moments.left_out:,} "
            "documents, too few to estimate from. Raise --sample, or leave it out."
        )
    return Estimate(exact, settings.share, reading.moments)
