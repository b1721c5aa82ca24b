"""The formats of files. A new one is a `Format` in a file of its own, and a row here."""

import json
import re
from typing import NamedTuple

from hfplug.corpus.read.formats.columnar import ARROW
from hfplug.corpus.read.formats.delimited import CSV, TSV
from hfplug.corpus.read.formats.json_files import JSON
from hfplug.corpus.read.formats.json_lines import JSON_LINES, head_of, is_record
from hfplug.corpus.read.formats.parquet import PARQUET
from hfplug.corpus.read.formats.text import TEXT
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Format
from hfplug.corpus.read.storage.files import File
from hfplug.errors import SourceError


class FileType(NamedTuple):
    format: Format
    suffixes: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # first bytes that tell it where no suffix does


FORMATS = {
    "parquet": FileType(PARQUET, (".parquet", ".pq"), (b"PAR1\x15",)),
    "arrow": FileType(ARROW, (".arrow", ".feather"), (b"ARROW1\0\0", b"\xff\xff\xff\xff")),
    "jsonl": FileType(JSON_LINES, (".jsonl", ".ndjson")),
    "json": FileType(JSON, (".json",)),
    "csv": FileType(CSV, (".csv",)),
    "tsv": FileType(TSV, (".tsv",)),
    "text": FileType(TEXT, (".txt", ".text")),
}

_BUNDLE = re.compile(r"\.(zip|7z|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_KEY = rb'"(?:[^"\\\n]|\\.)*+"\s*:'
_RECORD_ON_A_LINE = re.compile(rb"\s*\{[ \t]*" + _KEY)
_RECORDS_OVER_LINES = re.compile(rb"\s*(\[\s*)?\{\s*" + _KEY)


def format_by_suffix(suffix: str) -> str | None:
    return next((name for name, row in FORMATS.items() if suffix in row.suffixes), None)


def format_of(file: File, options: ReadOptions) -> Format:
    return FORMATS[options.input_format or _format_name(file, options)].format


def _format_name(file: File, options: ReadOptions) -> str:
    named = format_by_suffix(file.suffix)
    if named == "json" and not options.field:
        # JSON Lines is often published under this suffix.
        return "jsonl" if is_record(head_of(file, options.encoding)[0]) else "json"
    if named:
        return named
    if _BUNDLE.search(file.plain_path):
        raise SourceError(f"{file.name} is a bundle of files. Unpack it, and name the folder.")
    return "text" if options.lines or options.separator else format_by_content(file, options)


def format_by_content(file: File, options: ReadOptions) -> str:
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
