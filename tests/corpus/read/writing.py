"""Write the same records in every format, and read them back through the public functions."""

import bz2
import csv
import io
import json
import lzma
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers

import hfplug
from hfplug.corpus.documents import read_documents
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
        monkeypatch.setattr("hfplug.corpus.read.batch.BATCH_ROWS", rows)
    if size:
        monkeypatch.setattr("hfplug.corpus.read.formats.byte_ranges.BATCH_BYTES", size)


def no_pauses(monkeypatch):
    """Try a failed request again at once."""
    monkeypatch.setattr("hfplug.corpus.read.storage.retrying.FIRST_PAUSE", 0)


@cache
def byte_tokenizer(chat_template=None):
    """Its ids are the bytes of the text."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"<end>": 256}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.add_special_tokens(["<end>"])
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save(f"{folder}/tokenizer.json")
        config = {"chat_template": chat_template, "eos_token": "<end>"}
        Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
        return hfplug.Tokenizer.from_pretrained(folder, strict=True)


def spelled(ids):
    if ids[-1:] == [256]:
        return spelled(ids[:-1]) + "<end>"
    return bytes(ids).decode()


def tokenized(source, target_bytes=1 << 30, template=None, **options):
    """What `tokenize` returns, and the table that it writes."""
    sizing = {"target_bytes": target_bytes, "max_shards": 4, "workers": 1, "progress": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("os.fsync", id),
    ):  # no need to wait for disks
        output = hfplug.tokenize(source, byte_tokenizer(template), folder, **sizing | options)
        tables = [pq.ParquetFile(file).read() for file in output.files]
    return output, pa.concat_tables(tables or [pa.table({"input_ids": []})])


def read(source, target_bytes=1 << 30, **options):
    """The documents. Null rows are written as empty ones, so they show only if no other is."""
    output, table = tokenized(source, target_bytes, **options)
    texts = list(map(spelled, table["input_ids"].to_pylist()))
    return [text or None for text in texts] if output.nulls == texts.count("") else texts


def measured(source, **options):
    return hfplug.stats(source, byte_tokenizer(), workers=1, progress=False, **options)


def groups(source, name, **options):
    """The number of rows in each group."""
    parts = measured(source, group_by=name, **options).by_group
    return {key: part.documents + part.nulls for key, part in parts.items()}


def parts_of(source, **options):
    """For what no result shows: memory, progress, and changes in the middle of a reading."""
    return open_corpus(source, ReadOptions(**options)).parts


def batches(part, *advance):
    return read_documents(part, core_of(byte_tokenizer()), *advance)


def read_directly(source, target_bytes=1 << 30, **options):
    """As `read`, but it writes no folder, for tests that read hundreds of files or many rows."""
    texts = []
    for part in parts_of(source, **options):
        for piece in part.split(target_bytes):
            for batch in read_documents(piece, core_of(byte_tokenizer()), whole=True):
                nulls = [False] * len(batch.texts) if batch.nulls is None else batch.nulls
                pairs = zip(batch.texts.strings(), nulls, strict=True)
                texts += [None if is_null else text for text, is_null in pairs]
    return texts
