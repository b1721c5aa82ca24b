"""`mix`: finished outputs into a new, shuffled one, by weight, without tokenizing again."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from fractions import Fraction
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES, Sizing, digest_of, whole_number
from hfplug.corpus.read import redact_url
from hfplug.corpus.write.held_out import HeldOut
from hfplug.corpus.write.job import RunOptions, TaskRunner
from hfplug.corpus.write.manifest import Increment, Manifest
from hfplug.corpus.write.mix_job import BYTES_A_TOKEN, MixJob, Pool, quotas_of
from hfplug.corpus.write.options import OutputOptions
from hfplug.corpus.write.result import Output
from hfplug.corpus.write.steps import carry_out
from hfplug.corpus.write.storage import Storage, storage_at
from hfplug.corpus.write.stored import StoredOutput
from hfplug.errors import OutputError, TokenizerFileError
from hfplug.parallel.tasks.executors import executor_named
from hfplug.tokenizer import core_of

Location = str | os.PathLike[str]


def mix(
    sources: Mapping[Any, float] | Iterable[Location] | Location,
    output: Location,
    *,
    tokens: int | None = None,
    seed: int = 0,
    max_epochs: float = 1,
    block_size: int | None = None,
    overflow: str | None = None,
    format: str = "parquet",
    append_eos: bool | None = None,
    eos_token: str | int | None = None,
    id_bytes: int | None = None,
    compression: str | None = None,
    merge: bool = False,
    overwrite: bool = False,
    target_bytes: int = TARGET_BYTES,
    min_shards: int = 1,
    max_shards: int = MAX_SHARDS,
    executor: str = "local",
    workers: int | None = None,
    progress: bool = True,
) -> Output:
    """Draw documents from finished outputs of one tokenizer, and write them shuffled to `output`.

    - `sources`: each output's folder or URL, with its weight, which is its share of the training
      tokens. Without weights, each has the share of its size.
    - `tokens`: how many to write for training. By default, the most that the weights allow.
    - `max_epochs`: how often a document may be repeated. A source that is too small is an error.

    Every held-out document goes once to the validation split, and is not trained on even if
    another source has it too. The other options are those of `tokenize`, and calling it again does
    only what is missing.
    """
    weights = _weights_of(sources)
    if not (isinstance(max_epochs, Real) and 0 < max_epochs < float("inf")):
        raise ValueError(f"`max_epochs=` must be a number above 0, not {max_epochs!r}.")
    if tokens is not None and (tokens := whole_number("tokens", tokens)) < 1:
        raise ValueError(f"`tokens=` must be above 0, not {tokens}.")
    executor_named(executor)
    sizing, storage = Sizing(target_bytes, min_shards, max_shards), storage_at(output)
    outputs = _open_sources([location for location, _ in weights], storage)
    asked = OutputOptions(
        format=format,
        append_eos=append_eos,
        eos_token=eos_token,
        id_bytes=id_bytes,
        compression=compression,
        keep=_shared_columns(outputs) if format == "parquet" and block_size is None else (),
        return_labels=_have_labels(outputs, format),
        block_size=block_size,
        overflow=overflow,
        shuffle=True,
        seed=seed,
    )
    tokenizers = (each.manifest.tokenizer for each in outputs)
    tokenizer = max(tokenizers, key=lambda described: "eos_id" in described)
    asked.refuse_misread_ids(tokenizer["size"])
    eos_id = _eos_id(outputs, asked, tokenizer)
    options = asked.recorded(tokenizer["size"], eos_id) | {"max_epochs": float(max_epochs)}
    options["add_special_tokens"] = any(o.manifest.options["add_special_tokens"] for o in outputs)
    if share := max(each.held_out_share for each in outputs):
        options["validation"] = share

    runner = TaskRunner(executor, workers, not progress)
    for each in outputs:
        each.require_undamaged(runner)
    held_out = HeldOut.of(outputs, eos_id, runner)
    pools = [Pool.of(each, eos_id, asked, held_out, runner) for each in outputs]
    quotas = quotas_of(pools, [weight for _, weight in weights], tokens, Fraction(max_epochs))
    tasks, entries = [], []
    for number, (pool, quota) in enumerate(zip(pools, quotas, strict=True)):
        own, entry = pool.draw(quota, np.random.PCG64([int(seed), number, 1]))
        tasks += own
        entries.append(entry | {"weight": weights[number][1]})
    del pools
    size = sum(entry["tokens"] + entry["validation_tokens"] for entry in entries) * BYTES_A_TOKEN
    dataset = digest_of([(entry["identity"], entry["quota"]) for entry in entries])
    settings = Manifest(tokenizer, options, asdict(sizing), entries)
    increment = Increment(
        0, sizing.count(size), len(tasks), settings.pools_tails, 0, len(entries), dataset, dataset
    )
    job = MixJob(replace(settings, increments=[increment]), tasks, asked.limit)
    result = carry_out(job, storage, RunOptions(runner, merge, overwrite))
    return replace(result, notes=(*result.notes, *_omissions(outputs, asked, entries)))


def _omissions(
    outputs: list[StoredOutput], asked: OutputOptions, entries: list[dict[str, Any]]
) -> Iterator[str]:
    kept = {name for each in outputs for name in each.manifest.options.get("keep", ())}
    if left_out := sorted(kept.difference(asked.keep)):
        yield f"Left out {left_out}: Parquet documents keep the columns that all sources share."
    for entry in entries:
        if count := entry["held_out_elsewhere"]:
            name = entry["name"]
            yield f"Left out {count:,} document(s) of {name} that another source holds out."


def _weights_of(sources: Any) -> list[tuple[Location, float | None]]:
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    if not isinstance(sources, Mapping):
        weights: list[tuple[Location, float | None]] = [(each, None) for each in sources]
    else:
        for location, weight in sources.items():
            if not (isinstance(weight, Real) and isfinite(weight) and float(weight) > 0):
                name = redact_url(os.fspath(location))
                raise ValueError(f"The weight of {name} must be a number above 0, not {weight!r}.")
        weights = [(location, float(weight)) for location, weight in sources.items()]
    if not weights:
        raise ValueError("Give at least one output of tokenize to mix.")
    return weights


def _open_sources(locations: list[Location], target: Storage) -> list[StoredOutput]:
    outputs: list[StoredOutput] = []
    for storage in map(storage_at, locations):
        if storage.address() == target.address():
            raise OutputError(
                f"The output would replace the source {storage}. Choose another folder."
            )
        if any(storage.address() == other.storage.address() for other in outputs):
            raise ValueError(
                f"{storage} is named twice. Name it once, with the sum of its weights."
            )
        if not (output := StoredOutput.at(storage)):
            raise OutputError(f"{storage} holds no output of hfplug tokenize. Tokenize it first.")
        output.require_complete()
        if outputs and output.tokenizer_digest != outputs[0].tokenizer_digest:
            raise OutputError(
                f"{outputs[0].storage} and {storage} come from different tokenizers "
                f"({outputs[0].tokenizer_name} and {output.tokenizer_name}), so their ids do not "
                "mean the same. Tokenize both with one, given in the same way."
            )
        outputs.append(output)
    return outputs


def _have_labels(outputs: list[StoredOutput], format: str) -> bool:
    labeled = [each for each in outputs if "return_labels" in each.manifest.options]
    if labeled and format != "parquet":
        raise OutputError(f"{labeled[0].storage} has labels, which only `format='parquet'` holds.")
    for other in outputs if labeled else ():
        if other not in labeled:
            raise OutputError(
                f"{labeled[0].storage} has labels, and {other.storage} has none. Tokenize all the "
                "sources with `return_labels=True`, or none."
            )
    return bool(labeled)


def _shared_columns(outputs: list[StoredOutput]) -> list[str]:
    """The kept columns that all sources have, in one type."""
    names = outputs[0].manifest.options.get("keep", [])
    names = [
        n for n in names if all(n in each.manifest.options.get("keep", ()) for each in outputs)
    ]
    schemas = []
    for piece in (piece for each in outputs if names for piece in each.pieces()[:1]):
        with piece.storage.open(piece.name) as file:
            schemas.append(pq.read_schema(file))
    return [name for name in names if len({schema.field(name).type for schema in schemas}) == 1]


def _eos_id(
    outputs: list[StoredOutput], asked: OutputOptions, tokenizer: dict[str, Any]
) -> int | None:
    """The id that ends every document. One that a source has appended stays."""
    appended = {each.manifest.options["eos_id"] for each in outputs} - {None}
    if appended and asked.append_eos is False:
        raise OutputError(
            "A source's documents end with the end-of-text id, and mix removes no id. Leave out "
            "`append_eos=False`."
        )
    if asked.eos_token is not None or (asked.appends_eos and not appended):
        appended.add(_look_up(asked.eos_token, tokenizer))
    if len(appended) > 1:
        raise OutputError(
            f"The documents would end with different ids, {sorted(appended)}. Use one "
            "`eos_token=` for all the sources."
        )
    return min(appended, default=None)


def _look_up(token: str | int | None, tokenizer: dict[str, Any]) -> int:
    if token is None and "eos_id" in tokenizer:
        return int(tokenizer["eos_id"])
    if type(token) is int and 0 <= token < tokenizer["size"]:
        return token
    with suppress(TokenizerFileError, OSError):
        is_named = not tokenizer["name"].endswith(tokenizer["digest"][:12])
        if is_named and (core := core_of(tokenizer["name"])).source.digest == tokenizer["digest"]:
            return core.eos_id(token, "`eos_token=`")
    raise OutputError(
        f"The end-of-text id is not known, as the sources' tokenizer {tokenizer['name']} cannot be "
        "loaded as it was. Give the id itself as `eos_token=`."
    )
