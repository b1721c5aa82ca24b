"""`tokenize`: a whole corpus into the files that a trainer reads."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES, Plan, Sizing
from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.folder import Folder
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.job import describe_job, output_path
from hfplug.corpus.write.planned import ShardWorker, plan_tasks, write_planned
from hfplug.corpus.write.result import Output, summarize
from hfplug.corpus.write.streamed import write_stream
from hfplug.parallel.cores import allowing, resolve_workers
from hfplug.parallel.tasks.executors import NEEDS_FILES, executor_named


def tokenize(
    source: Any,
    tok: Any,
    output: str | os.PathLike[str],
    *,
    format: str = "parquet",
    add_special_tokens: bool = True,
    append_eos: bool | None = None,
    eos_token: str | int | None = None,
    id_bytes: int | None = None,
    compression: str | None = None,
    merge: bool = False,
    overwrite: bool = False,
    target_bytes: int = TARGET_BYTES,
    min_shards: int = 1,
    max_shards: int = MAX_SHARDS,
    plan: Plan | str | os.PathLike[str] | None = None,
    rank: int = 0,
    world_size: int = 1,
    executor: str = "local",
    workers: int | None = None,
    progress: bool = True,
    **read_options: Any,
) -> Output:
    """Write the ids of every document of `source`, in order, to shards in the folder `output`.

    Calling it again does only what is missing. Output from another tokenizer, other options or
    changed sources raises `OutputError`, unless `overwrite` is set.

    - `format`: "parquet", "megatron", "nanogpt" or "datatrove".
    - `append_eos`: end each document with the end-of-text id, or with `eos_token` if that is
      given. It is on by default in every format but Parquet.
    - `id_bytes`: 2 or 4. By default it follows the vocabulary.
    - `compression`: for Parquet, "zstd" (the default) or "none".
    - `merge`: replace the shards with a single one when all are written.
    - `target_bytes`, `min_shards`, `max_shards`: as in `plan_shards`. A `plan` of the same source,
      or its file, takes their place.
    - `rank`, `world_size`: write only every `world_size`-th shard, starting at `rank`.
    - `executor`: "local", or "ray" for the connected cluster, `RAY_ADDRESS` or a new local one.
    - `read_options`, such as `column=`, say how to read the source.
    """
    if format not in FORMATS:
        raise ValueError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}.")
    if not 0 <= rank < world_size:
        raise ValueError(f"--rank counts from 0 and must be below --world-size ({world_size}).")
    given = plan if plan is None or isinstance(plan, Plan) else Plan.load(plan)
    sizing = given.sizing if given else Sizing(target_bytes, min_shards, max_shards)
    corpus = open_corpus(source, ReadOptions.given_to(tokenize, read_options))
    path = output_path(output, corpus)
    executor_named(executor, for_stream=corpus.one_shot)
    if corpus.one_shot and (given or world_size > 1):
        raise ValueError(f"{'--plan' if given else '--world-size'} {NEEDS_FILES}")
    plan, tasks = (None, []) if corpus.one_shot else plan_tasks(corpus, sizing, given)
    encoder = ShardEncoder.choose(
        tok, format, id_bytes, compression, add_special_tokens, append_eos, eos_token
    )
    workers, quiet = encoder.core.workers if workers is None else workers, not progress

    folder = Folder(path, describe_job(corpus, encoder, sizing, plan), quiet)
    afresh = overwrite and corpus.one_shot  # a stream cannot be compared before it is read
    with _explaining_full_disk(path), allowing(resolve_workers(workers)):
        with folder.writing(rank, world_size, overwrite, afresh) as (workspace, manifest):
            # Some formats store the tokenizer's name, so it stays as the first run gave it.
            options = replace(encoder.options, tokenizer_name=manifest.job.tokenizer["name"])
            encoder = replace(encoder, options=options)
            if corpus.one_shot:
                done = write_stream(corpus, sizing, encoder, workspace, manifest, quiet)
            else:
                worker, own = ShardWorker(encoder, workspace), tasks[rank::world_size]
                done = write_planned(own, worker, manifest, executor, workers, quiet)
        finished = folder.finish(len(tasks or done), encoder, merge=merge)
    return summarize(path, manifest.job, finished, done)


@contextmanager
def _explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"Cannot write to {path}: {error.strerror}. Finished shards are kept; make room and "
            "run the same command again.",
        ) from None
