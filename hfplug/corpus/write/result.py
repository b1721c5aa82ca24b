"""What `tokenize` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from hfplug.corpus.write.manifest import Job, Manifest, ShardInfo, totals_of


@dataclass(frozen=True)
class Output:
    """What a run left in `folder`. Until that is `complete`, this covers the run's own rank."""

    folder: Path
    complete: bool
    id_bytes: int
    eos_id: int | None  # that was appended to each document
    shards: int
    written: int  # shards that this run had to write
    documents: int
    tokens: int
    bytes: int  # of text
    nulls: int  # rows that were written as empty documents
    skipped: int  # bad shards, under `skip_bad`
    messages: list[str] = field(repr=False)  # about the first few of them in each shard
    files: list[Path] = field(repr=False)  # in the order of the documents


def summarize(
    folder: Path, job: Job, finished: Manifest | None, done: list[tuple[ShardInfo, bool]]
) -> Output:
    shards = finished.shards if finished else [shard for shard, _ in done]
    stored = [finished.merged] if finished and finished.merged else shards
    return Output(
        folder,
        complete=finished is not None,
        id_bytes=job.options["id_bytes"],
        eos_id=job.options["eos_id"],
        shards=len(shards),
        written=sum(written for _, written in done),
        **totals_of(shards),
        messages=[message for shard in shards for message in shard.messages],
        files=[folder / name for shard in stored for name in shard.files],
    )
