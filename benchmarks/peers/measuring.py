"""One measurement, in a process that has encoded nothing yet."""

import math
import mmap
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import pin, text_bytes, warm_up
from benchmarks.peers.contenders import CONTENDERS, OURS, Contender, Flat


class OutOfTime(Exception):
    pass


@dataclass
class Pass:
    """How far one pass over the texts has come."""

    limit: float = math.inf  # seconds
    seconds: float = 0.0
    bytes: int = 0
    stopped: bool = False
    digests: list[int] = field(default_factory=list)  # each document's checksum, or its count

    def advance(self, texts: pa.Array, seconds: float) -> None:
        bounds = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :]
        self.bytes += int(bounds[len(texts)] - bounds[0])
        self.seconds = seconds
        if seconds > self.limit:
            self.stopped = True
            raise OutOfTime


def checksums(flat: Flat) -> list[int]:
    ids, bounds = flat
    view = memoryview(np.ascontiguousarray(ids))
    return [zlib.crc32(view[start:end]) for start, end in pairwise(bounds.tolist())]


def read_texts(path: str, stride: int = 1) -> pa.Array:
    """Every `stride`-th document of an Arrow file."""
    texts = pa.ipc.open_file(pa.memory_map(path)).get_batch(0)["text"]
    np.frombuffer(texts.buffers()[2], np.uint8)[:: mmap.PAGESIZE].sum()  # no timed page faults
    return texts if stride == 1 else texts.take(np.arange(0, len(texts), stride))


def load(name: str, tokenizer: str) -> None:
    CONTENDERS[name](tokenizer, 1)


def measure(
    name: str,
    tokenizer: str,
    corpus: str,
    stride: int,
    job: str,
    cores: int,
    batch_size: int,
    limit: float,
) -> dict[str, Any]:
    """The fields of the first `Pass`, which stops after `limit` seconds."""
    pin(cores)
    contender = CONTENDERS[name](tokenizer, cores)
    run = {"encode": _encode, "count": _count, "map": _map}[job]
    warm_up(
        lambda texts: run(contender, texts[:8] if contender.is_slow else texts, batch_size, Pass()),
        starts_workers=name == OURS and cores > 1,
    )
    first = Pass(limit)
    with suppress(OutOfTime):
        run(contender, read_texts(corpus, stride), batch_size, first)
    return vars(first)


def _encode(contender: Contender, texts: pa.Array, size: int, done: Pass) -> None:
    def digest(output: Any) -> list[int]:
        return checksums(contender.flatten(output))

    _in_batches(contender, texts, size, done, contender.encode, digest)


def _count(contender: Contender, texts: pa.Array, size: int, done: Pass) -> None:
    _in_batches(contender, texts, size, done, contender.count, lambda output: map(int, output))


def _in_batches(
    contender: Contender, texts: pa.Array, size: int, done: Pass, work: Any, digest: Any
) -> None:
    for at in range(0, len(texts), size):
        part = texts[at : at + size]
        batch = contender.prepare(part)
        start = time.perf_counter()
        output = work(batch)
        elapsed = time.perf_counter() - start
        done.digests += digest(output)
        del batch, output
        done.advance(part, done.seconds + elapsed)


def _map(contender: Contender, texts: pa.Array, size: int, done: Pass) -> None:
    import datasets

    datasets.disable_progress_bars()
    # Given fingerprints keep the hashing of datasets and tokenizers out of the timing.
    dataset = datasets.Dataset(pa.table({"text": texts}), fingerprint="texts")
    mapper = contender.mapper(lambda part: done.advance(part, time.perf_counter() - start))
    start = time.perf_counter()
    mapped = mapper(dataset, batched=True, batch_size=size, new_fingerprint="ids")
    done.seconds, done.bytes = time.perf_counter() - start, text_bytes(texts)
    table = mapped.data.table
    if table.column_names != ["input_ids"] or table[0].type.value_type != pa.int32():
        raise TypeError(f"map wrote other columns than its rivals: {table.schema}")
    for rows in table[0].chunks:
        done.digests += checksums((rows.values.to_numpy(), rows.offsets.to_numpy()))
