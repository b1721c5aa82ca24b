"""What `tokenize` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from hfplug.corpus.write.manifest import Job, Manifest, totals_of
from hfplug.corpus.write.worker import Outcome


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
    skipped: int  # bad records, under `skip_bad`
    messages: list[str] = field(repr=False)  # about the first few of them in each shard
    files: list[Path] = field(repr=False)  # in the order of the documents; for training first
    blocks: int | None = None  # if blocks were written
    dropped: int = 0  # ids that did not fill a shard's last block, which `tokens` leaves out
    validation_documents: int = 0  # among the `documents`
    validation_tokens: int = 0  # among the `tokens`


def summarize(folder: Path, job: Job, finished: Manifest | None, done: list[Outcome]) -> Output:
    shards = finished.shards if finished else [shard for shard, _ in done]
    stored = [finished.merged] if finished and finished.merged else shards
    names = [name for shard in stored for name in shard.files]
    if job.is_shuffled and not finished:
        names = []  # nothing but spills so far
    totals, block_size = totals_of(shards), job.options.get("block_size")
    return Output(
        folder,
        complete=finished is not None,
        id_bytes=job.options["id_bytes"],
        eos_id=job.options["eos_id"],
        shards=len(shards),
        written=sum(written for _, written in done),
        **totals,
        messages=[message for shard in shards for message in shard.messages],
        files=[folder / name for name in sorted(names, key=lambda name: name.startswith("val"))],
        blocks=block_size and totals["tokens"] // block_size,
    )
