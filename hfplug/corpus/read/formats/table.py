"""The input formats. A new one is a `FilePart` in a file of its own, and a row here."""

import json
import re
from typing import NamedTuple

from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.formats.columnar import ArrowPart
from hfplug.corpus.read.formats.delimited import CsvPart, TsvPart
from hfplug.corpus.read.formats.json_files import JsonPart
from hfplug.corpus.read.formats.json_lines import JsonLinesPart, head_of, is_record
from hfplug.corpus.read.formats.parquet import ParquetPart
from hfplug.corpus.read.formats.text import TextPart
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import File
from hfplug.errors import SourceError


class Format(NamedTuple):
    part: type[FilePart]
    suffixes: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # first bytes that tell it where no suffix does


FORMATS = {
    "parquet": Format(ParquetPart, (".parquet", ".pq"), (b"PAR1\x15",)),
    "arrow": Format(ArrowPart, (".arrow", ".feather"), (b"ARROW1\0\0", b"\xff\xff\xff\xff")),
    "jsonl": Format(JsonLinesPart, (".jsonl", ".ndjson")),
    "json": Format(JsonPart, (".json",)),
    "csv": Format(CsvPart, (".csv",)),
    "tsv": Format(TsvPart, (".tsv",)),
    "text": Format(TextPart, (".txt", ".text")),
}

_BUNDLE = re.compile(r"\.(zip|7z|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_KEY = rb'"(?:[^"\\\n]|\\.)*+"\s*:'
_RECORD_ON_A_LINE = re.compile(rb"\s*\{[ \t]*" + _KEY)
_RECORDS_OVER_LINES = re.compile(rb"\s*(\[\s*)?\{\s*" + _KEY)


def format_by_suffix(suffix: str) -> str | None:
    return next((name for name, row in FORMATS.items() if suffix in row.suffixes), None)


def file_part(file: File, options: ReadOptions) -> Part:
    return FORMATS[options.input_format or _format_of(file, options)].part.of(file, options)


def _format_of(file: File, options: ReadOptions) -> str:
    named = format_by_suffix(file.suffix)
    if named == "json" and not options.field:
        # JSON Lines is often published under this suffix.
        return "jsonl" if is_record(head_of(file, options.encoding)[0]) else "json"
    if named:
        return named
    if _BUNDLE.search(file.plain_path):
        raise SourceError(f"{file.name} is a bundle of files. Unpack it, and name the folder.")
    return "text" if options.lines or options.separator else _format_by_content(file, options)


def _format_by_content(file: File, options: ReadOptions) -> str:
    line, rest = head_of(file, options.encoding)
    head = b"\n".join([line, rest])
    for name, row in FORMATS.items():
        if head.startswith(row.magic):
            return name
    if not _RECORDS_OVER_LINES.match(head):
        return "text"
    # Under a suffix such as .map or .ipynb, one JSON value is more likely a document.
    column = json.dumps(options.field or options.column.partition(".")[0], ensure_ascii=False)
    has_column = re.search(re.escape(column.encode()) + rb"\s*:", head)
    if file.suffix and not (has_column or (is_record(line) and _RECORD_ON_A_LINE.match(rest))):
        return "text"
    goes_on = line.rstrip().endswith((b",", b"[", b"{")) and rest
    return "jsonl" if _RECORD_ON_A_LINE.match(line) and not (goes_on or options.field) else "json"
