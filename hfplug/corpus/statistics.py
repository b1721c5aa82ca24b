"""`hfplug.stats`: from a source and tokenizers to results."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from hfplug.core import Core
from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.corpus.results import result_of
from hfplug.corpus.stats.collectors import MAX_FILES, StatsOptions
from hfplug.corpus.stats.measuring import measure
from hfplug.corpus.stats.outputs import measure_outputs, open_outputs, tokenizer_of
from hfplug.parallel.tasks.executors import executor_named
from hfplug.tokenizer import core_of


def stats(
    source: Any,
    tok: Any = None,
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
    `executor="ray"` runs it on a Ray cluster. A finished output of `tokenize` is measured from
    its ids, and needs no `tok` if the name in its manifest loads.

    The `read_options` are `column="text"`, `group_by`, `input_format`, `lines`, `separator`,
    `delimiter`, `no_quotes`, `field`, `encoding`, `split`, `subset`, `skip_bad`,
    `allow_dropped` and `split_turns`.
    """
    reading = ReadOptions.given_to(stats, read_options)
    options = StatsOptions(add_special_tokens, share=sample, seed=seed, max_files=max_files)
    several = isinstance(tok, list | tuple | Mapping)
    is_paths = isinstance(source, list | tuple) and all(isinstance(s, os.PathLike) for s in source)
    outputs = open_outputs(source if is_paths else [source], reading, has_tokenizer=tok is not None)
    if outputs:
        if several:
            raise ValueError("An output holds the ids of one tokenizer. Give that one, or none.")
        core = tokenizer_of(outputs, None if tok is None else core_of(tok), core_of)
        how: dict[str, Any] = {
            "workers": workers,
            "quiet": not progress,
            "run": executor_named(executor),
        }
        return result_of(measure_outputs(outputs, core, options, reading.group_by, **how))
    if tok is None:
        raise TypeError("stats() needs a tokenizer as `tok`. Only an output folder knows its own.")
    corpus = open_corpus(source, reading)
    run = executor_named(executor, for_stream=corpus.is_stream)
    tokenizers = _by_name(tok if several else [tok])
    workers = workers if workers is not None else next(iter(tokenizers.values())).workers
    results = measure(corpus, tokenizers, options, workers=workers, quiet=not progress, run=run)
    for skipped in dict.fromkeys(one.skipped for one in results.values() if one.skipped):
        warnings.warn(str(skipped), stacklevel=2)
    return result_of(results if several else next(iter(results.values())))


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
