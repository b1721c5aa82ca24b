"""Write the same records in every format, and read texts back."""

import bz2
import csv
import io
import json
import lzma
import pickle
from functools import cache, partial

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers

from hfplug.corpus.read import ReadOptions, open_corpus
from hfplug.tokenizer import core_of


def _delimited(records, delimiter):
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, list(records[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def _columnar(records, write):
    sink = pa.BufferOutputStream()
    table = pa.Table.from_pylist(records)
    with write(sink, table.schema) as writer:
        writer.write_table(table, 3)
    return sink.getvalue().to_pybytes()


def json_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


WRITERS = {
    "parquet": lambda records: _columnar(records, pq.ParquetWriter),
    "arrow": lambda records: _columnar(records, pa.ipc.new_stream),
    "feather": lambda records: _columnar(records, pa.ipc.new_file),
    "jsonl": json_lines,
    "ndjson": lambda records: json_lines(records, ensure_ascii=False),
    "json": lambda records: json.dumps(records, indent=1).encode(),
    "csv": lambda records: _delimited(records, ","),
    "tsv": lambda records: _delimited(records, "\t"),
}
CODECS = {
    suffix: partial(pa.compress, codec=codec, asbytes=True)
    for suffix, codec in {"gz": "gzip", "zst": "zstd", "lz4": "lz4"}.items()
} | {"xz": partial(lzma.compress, preset=0), "bz2": bz2.compress}


def write(path, content):
    """Write bytes, text, or records in the format of the suffix. Compress by the suffix too."""
    suffixes = path.name.split(".")[1:]
    if isinstance(content, list):
        content = WRITERS[suffixes[0]](content)
    if isinstance(content, str):
        content = content.encode()
    if suffixes and suffixes[-1] in CODECS:
        content = CODECS[suffixes[-1]](content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def small_batches(monkeypatch, rows=None, size=None):
    """Make readers give batches of so many rows, or from so many bytes of a file."""
    if rows:
        monkeypatch.setattr("hfplug.corpus.read.records.BATCH_ROWS", rows)
    if size:
        monkeypatch.setattr("hfplug.corpus.read.separated.BATCH_BYTES", size)


def no_pauses(monkeypatch):
    """Try a failed request again at once."""
    monkeypatch.setattr("hfplug.corpus.read.remote.FIRST_PAUSE", 0)


@cache
def any_core():
    return core_of(tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, [])))


def batches(source, target_bytes=1 << 30, keep=(), **options):
    corpus = open_corpus(source, ReadOptions(**options))
    corpus = corpus.keeping(keep) if keep else corpus
    runs = corpus.runs(target_bytes)
    if not corpus.one_shot:
        runs = pickle.loads(pickle.dumps(runs))
    return [batch for run in runs for part in run for batch in part.read(any_core(), whole=True)]


def read(source, target_bytes=1 << 30, **options):
    texts = []
    for batch in batches(source, target_bytes, **options):
        nulls = [False] * len(batch.texts) if batch.nulls is None else batch.nulls
        pairs = zip(batch.texts.strings(), nulls, strict=True)
        texts += [None if is_null else text for text, is_null in pairs]
    return texts
