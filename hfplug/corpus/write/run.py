"""`tokenize`: a whole corpus into the files that a trainer reads."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from hfplug.chat import rendering_settings
from hfplug.core import Core
from hfplug.corpus.names import MANIFEST
from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES, Plan, Sizing, digest_of
from hfplug.corpus.plan.ranges import chosen_options, follows
from hfplug.corpus.read import Corpus, ReadOptions, open_corpus
from hfplug.corpus.write.corpus_job import CorpusJob
from hfplug.corpus.write.encoder import DocumentEncoder
from hfplug.corpus.write.job import RunOptions, TaskRunner
from hfplug.corpus.write.manifest import Manifest
from hfplug.corpus.write.options import OutputOptions
from hfplug.corpus.write.result import Output
from hfplug.corpus.write.steps import carry_out
from hfplug.corpus.write.storage import storage_at
from hfplug.corpus.write.streamed import StreamJob
from hfplug.parallel.tasks.executors import NEEDS_FILES, executor_named
from hfplug.tokenizer import chat_core_of, core_of, quiet_core_of


def tokenize(
    source: Any,
    tok: Any,
    output: str | os.PathLike[str],
    *,
    format: str = "parquet",
    add_special_tokens: bool = True,
    split_special_tokens: bool | None = None,
    append_eos: bool | None = None,
    eos_token: str | int | None = None,
    id_bytes: int | None = None,
    compression: str | None = None,
    keep: Sequence[str] | None = None,
    return_labels: bool | None = None,
    drop_unlabeled: bool = False,
    min_tokens: int | None = None,
    max_length: int | None = None,
    block_size: int | None = None,
    overflow: str | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    validation: float | None = None,
    merge: bool = False,
    update: bool = False,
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
    """Write the ids of every document of `source` to shards in `output`, a folder or a store's URL.

    Calling it again does only what is missing. Output from another tokenizer, other options or
    changed sources raises `OutputError`, unless `overwrite` is set.

    - `format`: "parquet", "megatron", "nanogpt", "llmc" or "datatrove".
    - `split_special_tokens`: encode a special token that a text quotes as ordinary text.
    - `append_eos`: end each document with the end-of-text id, or with `eos_token` if that is
      given. It is on by default in every format but Parquet, and with `block_size`.
    - `id_bytes`: 2 or 4. By default it follows the vocabulary.
    - `compression`: for Parquet, "zstd" (the default) or "none".
    - `keep`: columns of the source, such as an id, to copy into Parquet.
    - `return_labels`: for chats in Parquet, add `labels`: -100 outside the assistant's turns.
      Prompts with completions get them unasked. `drop_unlabeled` leaves out rows without one.
    - `min_tokens`: leave out shorter documents.
    - `block_size`: write blocks of this many ids in place of documents. Each split leaves less
      than one block over. Chats with labels stay whole, in blocks of at most that size.
    - `overflow`: "error" (the default), "drop", "truncate" or "split", for such a chat that is
      longer than a block, or a row that is longer than `max_length`.
    - `shuffle`, `seed`: put the documents in a random order, and not in that of the source.
    - `validation`: the share of documents to hold out, chosen by a hash of their text.
    - `merge`: replace the shards with a single one when all are written.
    - `update`: add the files that are new since the last run, after the old ones.
    - `target_bytes`, `min_shards`, `max_shards`: as in `plan_shards`. A `plan` of the same source,
      or its file, takes their place.
    - `rank`, `world_size`: write only every `world_size`-th shard, starting at `rank`.
    - `executor`: "local", or "ray" for the connected cluster, `RAY_ADDRESS` or a new local one.
    - `read_options`, such as `column=`, say how to read the source.
    """
    asked = OutputOptions(
        format=format,
        append_eos=append_eos,
        eos_token=eos_token,
        id_bytes=id_bytes,
        compression=compression,
        keep=[keep] if isinstance(keep, str) else list(dict.fromkeys(keep or ())),
        return_labels=bool(return_labels),
        block_size=block_size,
        shuffle=shuffle,
        seed=seed,
        validation=validation,
        min_tokens=min_tokens,
        max_length=max_length,
    )
    if seed and not shuffle:
        warnings.warn("`seed=` has no effect without `shuffle=True`.", stacklevel=2)
    if not 0 <= rank < world_size:
        raise ValueError(f"`rank=` counts from 0 and must be below `world_size=` ({world_size}).")
    given = plan if plan is None or isinstance(plan, Plan) else Plan.load(plan)
    sizing = given.sizing if given else Sizing(target_bytes, min_shards, max_shards)
    reading = ReadOptions.given_to(tokenize, read_options)
    corpus = open_corpus(source, reading, for_labels=bool(return_labels))
    storage = storage_at(output)
    executor_named(executor, for_stream=corpus.is_stream)
    for is_given, name in [
        (given, "plan="),
        (world_size > 1, "world_size="),
        (update, "update=True"),
    ]:
        if is_given and corpus.is_stream:
            raise ValueError(f"`{name}` {NEEDS_FILES}")
    corpus = corpus.keeping(asked.keep) if asked.keep else corpus
    corpus, kind = (_as_planned(corpus, given) if given else corpus).peek()
    if return_labels is None and (kind == "completions" or format != "parquet"):
        return_labels = format == "parquet"
    asked = replace(
        asked, return_labels=bool(return_labels), overflow=overflow, drop_unlabeled=drop_unlabeled
    )

    core = core_of(tok) if kind == "text" else quiet_core_of(tok)
    if kind != "text" and split_special_tokens:
        raise ValueError(
            "`split_special_tokens=True` would split the tokens of the chat template too. Leave it "
            "out for chats."
        )
    encoder = DocumentEncoder(
        core=core.with_splitting(split_special_tokens) if kind == "text" else core,
        # This may need the model's files, which a worker may not have.
        chat_core=core if kind == "text" else chat_core_of(core),
        add_special_tokens=bool(add_special_tokens),
        eos_id=(
            core.eos_id(eos_token, "`eos_token=` (or give `append_eos=False`)")
            if asked.appends_eos
            else None
        ),
        labels=None if return_labels is None else asked.return_labels,
        validation=float(validation) if validation else None,
        whole=asked.needs_whole_documents,
        min_tokens=int(min_tokens or 0),
        limit=asked.limit,
        drop_unlabeled=bool(drop_unlabeled),
    )
    settings = Manifest(
        _describe_tokenizer(tok, core),
        _describe_options(asked, corpus, core, encoder),
        asdict(sizing),
    )

    def check(new: Corpus) -> None:
        asked.refuse_misread_ids(core.id_limit)
        asked.check_corpus(new)

    if not storage.read([MANIFEST]):  # before the folder is made
        check(corpus)
    runner = TaskRunner(executor, core.workers if workers is None else workers, not progress)
    options = RunOptions(runner, merge, overwrite, update, rank, world_size)
    job = (StreamJob if corpus.is_stream else CorpusJob)(
        corpus, core, encoder, settings, options, check, given.dataset if given else None
    )
    result = carry_out(job, storage, options)
    if result.unlabeled and not drop_unlabeled:
        warnings.warn(
            f"{result.unlabeled:,} of {result.documents:,} rows have no label, so they teach "
            "nothing. `drop_unlabeled=True` leaves them out.",
            stacklevel=2,
        )
    return result


def _as_planned(corpus: Corpus, plan: Plan) -> Corpus:
    if follows(corpus, plan):
        return corpus
    from hfplug.migrations.manifests import sized_as_planned

    if sized := sized_as_planned(corpus, plan):
        return sized
    raise ValueError("The plan was not made from these sources as they are now. Plan again.")


def _describe_tokenizer(tok: Any, core: Core) -> dict[str, Any]:
    is_named = isinstance(tok, str | os.PathLike)
    described = {
        "name": os.fspath(tok) if is_named else f"tokenizer-{core.source.digest[:12]}",
        "digest": core.source.digest,
        "size": core.id_limit,
    }
    with suppress(ValueError):  # so that `mix` can append it, where the tokenizer names one
        described["eos_id"] = core.eos_id()
    return described


def _describe_options(
    asked: OutputOptions, corpus: Corpus, core: Core, encoder: DocumentEncoder
) -> dict[str, Any]:
    has_template = bool(core.config.get("chat_template"))
    options = asked.recorded(core.id_limit, encoder.eos_id) | {
        "add_special_tokens": encoder.add_special_tokens,
        "chat_template": digest_of(rendering_settings(core)) if has_template else None,
    }
    if (splits := encoder.core.source.split_special_tokens) != core.source.split_special_tokens:
        options["split_special_tokens"] = splits
    if (digest := encoder.chat_core.source.digest) != core.source.digest:
        options["chat_tokenizer"] = digest
    return options | (chosen_options(corpus.parts[0]) if corpus.parts else {})
