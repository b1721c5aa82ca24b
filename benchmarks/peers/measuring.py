"""One measurement, in a process that has encoded nothing yet."""

import math
import mmap
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import pin, text_bytes
from benchmarks.peers.contenders import CONTENDERS, Contender, Flat


class OutOfTime(Exception):
    pass


@dataclass
class Pass:
    """How far one pass over the texts has come."""

    limit: float = math.inf  # seconds
    seconds: float = 0.0
    load_seconds: float = 0.0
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
    texts, first = read_texts(corpus, stride), Pass(limit)
    with suppress(OutOfTime):
        if job == "map":
            _map(partial(CONTENDERS[name], tokenizer, cores), texts, batch_size, first, corpus)
        else:
            start = time.perf_counter()
            contender = CONTENDERS[name](tokenizer, cores)
            first.load_seconds = time.perf_counter() - start
            (_encode if job == "encode" else _count)(contender, texts, batch_size, first)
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


def _map(
    load: Callable[[], Contender], texts: pa.Array, size: int, done: Pass, corpus: str
) -> None:
    """From one Arrow file to another, as for a dataset that `load_dataset` has cached."""
    import datasets

    datasets.disable_progress_bars()
    dataset = datasets.Dataset.from_file(str(dataset_file(Path(corpus))))
    if len(texts) < len(dataset):
        dataset = datasets.Dataset(pa.table({"text": texts}), fingerprint="sample")
    with tempfile.TemporaryDirectory(dir=Path(corpus).parent) as folder:
        # A given fingerprint keeps the hashing of each contender's glue out of the timing.
        options = {"cache_file_name": f"{folder}/ids.arrow", "new_fingerprint": "ids"}
        began = time.perf_counter()
        mapper = load().mapper(lambda part: done.advance(part, time.perf_counter() - start))
        start = time.perf_counter()
        done.load_seconds = start - began
        table = mapper(dataset, batched=True, batch_size=size, **options).data.table
        done.seconds, done.bytes = time.perf_counter() - start, text_bytes(texts)
        if table.column_names != ["input_ids"] or table[0].type.value_type != pa.int32():
            raise TypeError(f"map wrote other columns than its rivals: {table.schema}")
        for rows in table[0].chunks:
            done.digests += checksums((rows.values.to_numpy(), rows.offsets.to_numpy()))


def dataset_file(corpus: Path) -> Path:
    return corpus.with_suffix(".dataset.arrow")
