"""One measurement, in a process that has encoded nothing yet."""

import time
import zlib
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import pin, seconds, text_bytes
from benchmarks.peers.contenders import CONTENDERS, Contender, Flat

# It starts thread pools and finishes lazy imports, and teaches a cache one word.
WARM_UP_TEXT = " the" * 250


def checksums(flat: Flat) -> list[int]:
    ids, bounds = flat
    view = memoryview(np.ascontiguousarray(ids))
    return [zlib.crc32(view[start:end]) for start, end in pairwise(bounds.tolist())]


def read_texts(path: str, stride: int) -> pa.Array:
    """Every `stride`-th document: corpora are often sorted, so their start is no fair part."""
    with pa.OSFile(path) as file:
        texts = pa.ipc.open_file(file).get_batch(0)["text"]
    return texts if stride == 1 else texts.take(np.arange(0, len(texts), stride))


def try_out(name: str, tokenizer: str, samples: dict[str, int]) -> dict[str, Any]:
    """The checksums of a sample of each corpus, and the rough speed in bytes a second."""
    pin(1)
    contender, results = CONTENDERS[name](tokenizer, 1), {}
    for corpus, stride in samples.items():
        texts = read_texts(corpus, stride)
        batch = contender.prepare(texts)
        digests = checksums(contender.flatten(contender.encode(batch)))
        again = seconds(lambda: contender.encode(batch))  # noqa: B023
        results[corpus] = {"digests": digests, "speed": text_bytes(texts) / again}
    return results


def measure(
    name: str, tokenizer: str, corpus: str, stride: int, job: str, cores: int, batch_size: int
) -> dict[str, Any]:
    """The seconds of each pass, and each document's checksum, or its count for that job."""
    pin(cores)
    texts = read_texts(corpus, stride)
    contender = CONTENDERS[name](tokenizer, cores)
    run = _map if job == "map" else _count if job == "count" else _encode
    run(contender, pa.array([WARM_UP_TEXT] * (8 if contender.is_slow else 1000)), batch_size)
    first, digests = run(contender, texts, batch_size)
    second = run(contender, texts, batch_size)[0] if stride == 1 else None
    return {"bytes": text_bytes(texts), "first": first, "second": second, "digests": digests}


def _encode(contender: Contender, texts: pa.Array, size: int) -> tuple[float, list[int]]:
    return _in_batches(
        contender, texts, size, contender.encode, lambda out: checksums(contender.flatten(out))
    )


def _count(contender: Contender, texts: pa.Array, size: int) -> tuple[float, list[int]]:
    return _in_batches(contender, texts, size, contender.count, lambda out: map(int, out))


def _in_batches(
    contender: Contender, texts: pa.Array, size: int, work: Any, digest: Any
) -> tuple[float, list[int]]:
    batches = [contender.prepare(texts[at : at + size]) for at in range(0, len(texts), size)]
    elapsed, digests = 0.0, []
    for batch in batches:
        start = time.perf_counter()
        output = work(batch)
        elapsed += time.perf_counter() - start
        digests += digest(output)
        del output
    return elapsed, digests


def _map(contender: Contender, texts: pa.Array, size: int) -> tuple[float, list[int]]:
    import datasets

    datasets.disable_progress_bars()
    # Given fingerprints keep the hashing of datasets and tokenizers out of the timing.
    dataset = datasets.Dataset(pa.table({"text": texts}), fingerprint="texts")
    mapper = contender.mapper()
    start = time.perf_counter()
    mapped = mapper(dataset, batched=True, batch_size=size, new_fingerprint="ids")
    elapsed = time.perf_counter() - start
    table = mapped.data.table
    if table.column_names != ["input_ids"] or table[0].type.value_type != pa.int32():
        raise TypeError(f"map wrote other columns than its rivals: {table.schema}")
    flats = [(rows.values.to_numpy(), rows.offsets.to_numpy()) for rows in table[0].chunks]
    return elapsed, [digest for flat in flats for digest in checksums(flat)]
