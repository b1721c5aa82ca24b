"""A corpus as Arrow files, which every contender's process can map."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from benchmarks import harness
from benchmarks.peers.measuring import dataset_file, read_texts


@dataclass
class Corpus:
    name: str
    file: Path
    texts: pa.Array


def cache_key(path: Path, *options: object) -> str:
    """A name that changes with the file or the options."""
    status = path.stat()
    identity = repr([path.resolve(), status.st_size, status.st_mtime_ns, *options])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def stage(path: Path, column: str, megabytes: float | None, cache: Path) -> Corpus:
    file = cache.absolute() / f"{harness.label(path)}-{cache_key(path, column, megabytes)}.arrow"
    if not file.exists():
        batch = pa.record_batch({"text": harness.read_corpus(path, column, megabytes)})
        cache.mkdir(parents=True, exist_ok=True)
        harness.save_dataset_file(batch["text"], dataset_file(file))
        with pa.ipc.new_file(file.with_suffix(".partial"), batch.schema) as writer:
            writer.write_batch(batch)
        file.with_suffix(".partial").replace(file)
    return Corpus(harness.label(path), file, read_texts(str(file)))
