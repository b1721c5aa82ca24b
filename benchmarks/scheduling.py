"""What workers cost and what they bring. The thresholds in parallel/batch/policy.py rest on this.

start:      starting a worker, and handing it a sub-batch
threshold:  batches of each size, forced onto the workers, against sequential
buckets:    documents of each size, as scheduled, against sequential
large:      one huge document, and large batches, against as many independent processes

`threshold` and `buckets` need many turns on the same text, so they give only ratios.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fresh_process, side_by_side, start_together
from benchmarks.harness import MB, print_table
from hfplug.arrays.flat import BARE, Texts
from hfplug.inputs import as_texts
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.operations import Encode
from hfplug.parallel.batch.pool import shared_pool
from hfplug.parallel.batch.sub_batches import SubBatch

KB = 1000
BUCKETS = {
    "under 2 KB": 1 * KB,
    "2-10 KB": 5 * KB,
    "10-50 KB": 25 * KB,
    "50 KB-1 MB": 300 * KB,
    "over 1 MB": 3 * MB,
}
BATCH_SIZES = [size * policy.KB for size in (128, 192, 256, 384, 512, 1024, 2048, 4096)]
SMALL_RUN_BYTES = 9 * MB
MAP_BATCH_ROWS = 1000


def load(path: Path, workers: int) -> Any:
    tok = hfplug.Tokenizer.from_file(path, workers=workers, strict=True)
    tok._core.scheduler.warm_up()
    return tok


def documents_of(corpus: pa.Array, size: int) -> pa.Array:
    """The same text, cut anew into documents of about `size` bytes."""
    texts = as_texts(corpus)
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    cuts = np.arange(0, max(len(data) - size // 2, 1), size)
    for _ in range(3):  # back to the start of a character
        cuts -= (data[cuts] & 0xC0) == 0x80
    offsets = np.append(cuts, len(data)).astype(np.int32)
    return pa.StringArray.from_buffers(len(cuts), pa.py_buffer(offsets), pa.py_buffer(data))


def batches_of(texts: pa.Array, rows: int) -> list[pa.Array]:
    return [texts[at : at + rows] for at in range(0, len(texts), rows)]


def encode_all(tok: Any, batches: list[pa.Array]) -> None:
    for batch in batches:
        tok.encode_batch(batch)


def compare(alone: Any, shared: Any, batches: list[pa.Array], rounds: int) -> float:
    """The scheduled speed over the sequential one, with warm caches."""
    if any(alone.encode_batch(batch) != shared.encode_batch(batch) for batch in batches):
        raise SystemExit("The ids depend on the schedule.")
    # Short turns, so that the machine's drift cannot pass for a difference of a few percent.
    turns, best = min(len(batches), 6), np.zeros(2)
    for turn in range(turns):
        part = batches[turn::turns]
        jobs = {"alone": partial(encode_all, alone, part)}
        jobs["shared"] = partial(encode_all, shared, part)
        best += list(map(min, harness.take_turns(jobs, 2 * rounds).values()))
    return float(best[0] / best[1])


def time_start(path: Path) -> list[float]:
    core = hfplug.Tokenizer.from_file(path, workers=2, strict=True)._core
    pool = shared_pool()
    held_up = harness.seconds(partial(pool.workers_for, core.source, 1, may_evict=True))
    ready = held_up + harness.seconds(core.scheduler.warm_up)
    [worker] = pool.workers

    def read_result(sub_batch: SubBatch, slot: Any) -> None:
        worker.slots.read(slot, borrow=True)

    def round_trip(texts: Texts) -> None:
        request = core.source.digest, Encode(BARE), texts
        worker.submit(SubBatch(0, 0, texts, 0), request, read_result)
        while worker.queue:
            worker.collect()

    def median(job: Any, *arguments: Any) -> float:
        return statistics.median(harness.seconds(partial(job, *arguments)) for _ in range(200))

    def hand_off(text: str) -> float:
        texts = Texts.from_strings([text])
        return median(round_trip, texts) - median(core.backend.encode, texts)

    return [held_up * 1e3, ready * 1e3, hand_off("a") * 1e6, hand_off(" the" * (MB // 4)) * 1e6]


def start(path: Path, corpus: Path, options: argparse.Namespace) -> None:
    runs = [in_fresh_process(time_start, path) for _ in range(options.rounds)]
    header = ["caller held up, ms", "worker ready, ms", "hand-off, µs", "hand-off of 1 MB, µs"]
    print_table(header, [list(map(min, zip(*runs, strict=True)))], "Start and hand-off")


def threshold(path: Path, corpus: Path, options: argparse.Namespace) -> None:
    alone, shared = load(path, 1), load(path, options.workers)
    texts = documents_of(harness.read_corpus(corpus, options.column, SMALL_RUN_BYTES / MB), KB)
    with patch.object(policy, "SHARE", policy.SMALLEST_SUB_BATCH):
        rows = [
            [size // policy.KB, compare(alone, shared, batches, options.rounds)]
            for size in BATCH_SIZES
            for batches in [batches_of(texts, size // KB)]
        ]
    title = f"Threshold. Batches are shared from {2 * policy.SHARE // policy.KB} KiB"
    print_table(["batch, KiB", "forced / sequential"], rows, title)


def buckets(path: Path, corpus: Path, options: argparse.Namespace) -> None:
    alone, shared = load(path, 1), load(path, options.workers)
    text = harness.read_corpus(corpus, options.column, SMALL_RUN_BYTES / MB)
    rows = [
        [bucket, rows, compare(alone, shared, batches, options.rounds)]
        for bucket, size in BUCKETS.items()
        for rows in (1, MAP_BATCH_ROWS)
        for batches in [batches_of(documents_of(text, size), rows)[:2000]]
    ]
    header = ["documents", "in a call", "scheduled / sequential"]
    print_table(header, rows, "Size buckets")


def time_large(
    path: Path, corpus: Path, options: argparse.Namespace, rows: int | None, share: slice
) -> float:
    """MB/s in a first pass over a share of the batches, or of one huge document."""
    shared = share.step is None
    tok = load(path, options.workers if shared else 1)
    if rows:
        batches = batches_of(harness.read_corpus(corpus, options.column), rows)[share]
    else:
        text = harness.read_corpus(corpus, options.column, options.megabytes)
        parts = documents_of(text, harness.text_bytes(text) // (share.step or 1))
        batches = batches_of(parts, 1)[share]
    start_together()
    took = harness.seconds(partial(encode_all, tok, batches))
    if shared and tok.encode_batch(batches[0]) != load(path, 1).encode_batch(batches[0]):
        raise RuntimeError("The ids depend on the schedule.")
    return sum(map(harness.text_bytes, batches)) / MB / took


def large(path: Path, corpus: Path, options: argparse.Namespace) -> None:
    count, table = options.workers, []
    for rows in (None, MAP_BATCH_ROWS, 3 * MAP_BATCH_ROWS):
        call = (path, corpus, options, rows)
        shares = [(*call, slice(number, None, count)) for number in range(count)]
        apart = shared = 0.0
        for _ in range(options.rounds):
            apart = max(apart, sum(side_by_side(time_large, shares)))
            shared = max(shared, in_fresh_process(time_large, *call, slice(None)))
        name = f"batches of {rows}" if rows else f"one document of up to {options.megabytes:g} MB"
        table.append([name, apart, shared, shared / apart])
    header = ["input", "independent", "scheduled", "ratio"]
    print_table(header, table, f"{count} processes, MB/s")


def main() -> None:
    parts = {part.__name__: part for part in (start, threshold, buckets, large)}
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--workers", type=int, default=2, help="processes, with the caller")
    parser.add_argument("--megabytes", type=float, default=100, help="of the huge document")
    options = parser.parse_args()
    harness.pin(options.workers)
    for tokenizer in options.tokenizers:
        for corpus in options.corpora:
            print(f"\n## {harness.label(tokenizer)}, {harness.label(corpus)}")
            for name in options.parts:
                parts[name](harness.tokenizer_file(tokenizer), corpus, options)


if __name__ == "__main__":
    main()
