"""What `tokenize` and `mix` return."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hfplug.corpus.write.manifest import POOL, Manifest, ShardInfo, totals_of
from hfplug.corpus.write.storage import Storage
from hfplug.pickling import reduced

_SHUFFLED_APART = (
    "An update's new shards are shuffled only among themselves. hfplug mix shuffles all."
)


@dataclass(frozen=True)
class Output:
    """What a run left in `folder`. Until that is `complete`, this covers the run's own rank."""

    folder: Path | str  # a URL for a store
    complete: bool
    id_bytes: int
    eos_id: int | None  # that was appended to each document
    shards: int
    written: int  # shards that this run had to write
    documents: int
    tokens: int
    bytes: int  # of text
    nulls: int  # rows that were written as empty documents
    skipped: int  # bad records, under `skip_bad`
    messages: list[str] = field(repr=False)  # about the first few of them in each shard
    files: list[Any] = field(repr=False)  # in the order of the documents; for training first
    blocks: int | None = None  # if blocks were written
    dropped: int = 0  # ids that filled no block, or that `overflow` took from chats
    validation_documents: int = 0  # among the `documents`
    validation_tokens: int = 0  # among the `tokens`
    too_short: int = 0  # documents that `min_tokens` left out
    too_long: int = 0  # rows that `overflow` split, truncated or left out
    unlabeled: int = 0  # rows with nothing to train on
    sources: dict[str, dict[str, Any]] | None = field(default=None, repr=False)  # their totals
    notes: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(Output, **vars(self))


def summarize(
    storage: Storage, manifest: Manifest, shards: list[ShardInfo], written: int, complete: bool
) -> Output:
    stored = [manifest.merged] if complete and manifest.merged else shards
    names = [name for shard in stored for name in shard.files]
    totals = totals_of(shards)
    del totals["validation_blocks"]
    if "block_size" not in manifest.options:
        totals["blocks"] = None
    return Output(
        storage.location(),
        complete,
        id_bytes=manifest.options["id_bytes"],
        eos_id=manifest.options["eos_id"],
        shards=sum(shard.id != POOL or bool(shard.files) for shard in shards),
        written=written,
        **totals,
        messages=[message for shard in shards for message in shard.messages],
        files=[storage.location(n) for n in sorted(names, key=lambda name: name.startswith("val"))],
        sources=replace(manifest, shards=shards).source_totals()[1],
        notes=(_SHUFFLED_APART,) * (manifest.is_shuffled and len(manifest.increments) > 1),
    )
