"""The input formats. A new one is a `FilePart` in a file of its own, and a row here."""

from typing import NamedTuple

from hfplug.corpus.read.columnar import ArrowPart, ParquetPart
from hfplug.corpus.read.delimited import CsvPart, TsvPart
from hfplug.corpus.read.files import File, FilePart
from hfplug.corpus.read.json_files import JsonLinesPart, JsonPart
from hfplug.corpus.read.text import TextPart


class Format(NamedTuple):
    part: type[FilePart]
    suffixes: tuple[str, ...]


FORMATS = {
    "parquet": Format(ParquetPart, (".parquet", ".pq")),
    "arrow": Format(ArrowPart, (".arrow", ".feather")),
    "jsonl": Format(JsonLinesPart, (".jsonl", ".ndjson")),
    "json": Format(JsonPart, (".json",)),
    "csv": Format(CsvPart, (".csv",)),
    "tsv": Format(TsvPart, (".tsv",)),
    "text": Format(TextPart, (".txt", ".text")),
}


def format_by_suffix(file: File) -> str | None:
    return next((name for name, row in FORMATS.items() if file.suffix in row.suffixes), None)
