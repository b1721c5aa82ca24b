"""`tokenize`: a whole corpus into the files that a trainer reads."""

import errno
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hfplug.corpus.names import MANIFEST
from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES, Plan, Sizing
from hfplug.corpus.plan.ranges import follow_plan
from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.corpus.write.finishing import finish
from hfplug.corpus.write.first_release import sized_as_planned, upgraded
from hfplug.corpus.write.folder import Folder
from hfplug.corpus.write.job import describe_job
from hfplug.corpus.write.manifest import FIRST_RELEASE, ShardInfo
from hfplug.corpus.write.options import OutputOptions
from hfplug.corpus.write.ownership import output_path, refuse_sources
from hfplug.corpus.write.planned import TaskRunner, compare_texts, write_planned
from hfplug.corpus.write.result import Output, summarize
from hfplug.corpus.write.shuffling import SpillWriter
from hfplug.corpus.write.streamed import write_stream
from hfplug.corpus.write.worker import ChangedTextError, ShardWorker
from hfplug.parallel.cores import allowing, resolve_workers
from hfplug.parallel.tasks.executors import NEEDS_FILES, executor_named
from hfplug.tokenizer import core_of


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
    keep: Sequence[str] | None = None,
    return_labels: bool = False,
    block_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    validation: float | None = None,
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
    """Write the ids of every document of `source` to shards in the folder `output`.

    Calling it again does only what is missing. Output from another tokenizer, other options or
    changed sources raises `OutputError`, unless `overwrite` is set.

    - `format`: "parquet", "megatron", "nanogpt" or "datatrove".
    - `append_eos`: end each document with the end-of-text id, or with `eos_token` if that is
      given. It is on by default in every format but Parquet, and with `block_size`.
    - `id_bytes`: 2 or 4. By default it follows the vocabulary.
    - `compression`: for Parquet, "zstd" (the default) or "none".
    - `keep`: columns of the source, such as an id, to copy into Parquet.
    - `return_labels`: for chats in Parquet, add `labels`: -100 outside the assistant's turns.
    - `block_size`: write blocks of this many ids in place of documents. The last, short block of
      each shard is dropped.
    - `shuffle`, `seed`: put the documents in a random order, and not in that of the source.
    - `validation`: the share of documents to hold out, chosen by a hash of their text.
    - `merge`: replace the shards with a single one when all are written.
    - `target_bytes`, `min_shards`, `max_shards`: as in `plan_shards`. A `plan` of the same source,
      or its file, takes their place.
    - `rank`, `world_size`: write only every `world_size`-th shard, starting at `rank`.
    - `executor`: "local", or "ray" for the connected cluster, `RAY_ADDRESS` or a new local one.
    - `read_options`, such as `column=`, say how to read the source.
    """
    asked = OutputOptions(
        format=format,
        add_special_tokens=add_special_tokens,
        append_eos=append_eos,
        eos_token=eos_token,
        id_bytes=id_bytes,
        compression=compression,
        keep=[keep] if isinstance(keep, str) else list(dict.fromkeys(keep or ())),
        return_labels=return_labels,
        block_size=block_size,
        shuffle=shuffle,
        seed=seed,
        validation=validation,
    )
    if not 0 <= rank < world_size:
        raise ValueError(f"`rank=` counts from 0 and must be below `world_size=` ({world_size}).")
    given = plan if plan is None or isinstance(plan, Plan) else Plan.load(plan)
    sizing = given.sizing if given else Sizing(target_bytes, min_shards, max_shards)
    corpus = open_corpus(
        source, ReadOptions.given_to(tokenize, read_options), for_labels=return_labels
    )
    path = output_path(output)
    executor_named(executor, for_stream=corpus.is_stream)
    if corpus.is_stream and (given or world_size > 1):
        raise ValueError(f"{'`plan=`' if given else '`world_size=`'} {NEEDS_FILES}")
    corpus = corpus.keeping(asked.keep) if asked.keep else corpus
    plan = None
    if not corpus.is_stream:
        plan, parts = follow_plan(sized_as_planned(corpus, sizing, given, path), sizing, given)
    core = core_of(tok)
    encoder = asked.encoder(core)
    writer = asked.writer(tok, encoder)
    if overwrite or not (path / MANIFEST).exists():  # a folder of release 0.1.0 may go on
        asked.check_corpus(corpus)
    job = describe_job(corpus, asked, encoder, writer, sizing, plan)
    folder = Folder(path, job, merge, lambda old: upgraded(old, job, corpus, core, plan, path))
    refuse_sources(path, corpus, folder.needed_names, writer.held_out)
    runner = TaskRunner(executor, core.workers if workers is None else workers, not progress)

    def check_sources(shards: list[ShardInfo]) -> None:
        corpus.check_unchanged()
        if plan:
            compare_texts(parts, shards, encoder, runner, path)

    def run(afresh: bool) -> Output:
        with folder.writing(f"{rank}-of-{world_size}", overwrite, afresh) as (workspace, manifest):
            # Some formats store the tokenizer's name, so it stays as the first run gave it.
            named = writer.naming(manifest.job.tokenizer["name"])
            worker = ShardWorker(
                replace(encoder, repeats_eos=FIRST_RELEASE in manifest.job.options),
                SpillWriter(job.options["seed"], corpus.size) if shuffle else named,
                workspace,
                manifest.is_settled(path),
            )
            if plan is None:
                done = write_stream(corpus, folder, worker, manifest.shards, runner.quiet)
            else:
                own = range(rank, len(plan.shards), world_size)
                done = write_planned(plan, parts, own, worker, manifest, runner)
        return summarize(path, job, *finish(folder, check_sources, named, runner, done))

    with _explaining_full_disk(path), allowing(resolve_workers(runner.workers)):
        try:
            # A stream cannot be compared first, and then read again.
            result = run(afresh=overwrite and corpus.is_stream)
        except ChangedTextError:
            if not overwrite or corpus.is_stream:
                raise
            result = run(afresh=True)
    _warn_of_empty_splits(result, asked)
    return result


def _warn_of_empty_splits(result: Output, asked: OutputOptions) -> None:
    """A split without a row has no file, which a trainer would be the first to notice."""
    if not (result.complete and result.documents):
        return
    total, held_out = (
        (result.tokens, result.validation_tokens)
        if asked.block_size
        else (result.documents, result.validation_documents)
    )
    rows = {"training": total - held_out} | ({"validation": held_out} if asked.validation else {})
    for split in (split for split, count in rows.items() if not count):
        cause = (
            "no shard fills a block of it" if asked.block_size else "no document fell on its side"
        )
        warnings.warn(f"Nothing was written for {split}, as {cause}.", stacklevel=3)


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
