"""The input formats. A new one is a `FilePart` in a file of its own, and a row here."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from hfplug.corpus.read.faults import READ_ERRORS
from hfplug.corpus.read.file_part import FilePart
from hfplug.corpus.read.formats.columnar import ArrowPart
from hfplug.corpus.read.formats.delimited import CsvPart, TsvPart
from hfplug.corpus.read.formats.json_files import JsonPart
from hfplug.corpus.read.formats.json_lines import JsonLinesPart
from hfplug.corpus.read.formats.parquet import ParquetPart
from hfplug.corpus.read.formats.text import TextPart
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import File, as_utf8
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
_HEAD_BYTES = 1 << 20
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
        return "jsonl" if _is_record(_head(file, options)[0]) else "json"
    if named:
        return named
    if _BUNDLE.search(file.plain_path):
        raise SourceError(f"{file.name} is a bundle of files. Unpack it, and name the folder.")
    return "text" if options.lines or options.separator else _format_by_content(file, options)


def _format_by_content(file: File, options: ReadOptions) -> str:
    line, rest = _head(file, options)
    head = b"\n".join([line, rest])
    for name, row in FORMATS.items():
        if head.startswith(row.magic):
            return name
    if not _RECORDS_OVER_LINES.match(head):
        return "text"
    # Under a suffix such as .map or .ipynb, one JSON value is more likely a document.
    column = json.dumps(options.field or options.column.partition(".")[0], ensure_ascii=False)
    has_column = re.search(re.escape(column.encode()) + rb"\s*:", head)
    if file.suffix and not (has_column or (_is_record(line) and _RECORD_ON_A_LINE.match(rest))):
        return "text"
    goes_on = line.rstrip().endswith((b",", b"[", b"{")) and rest
    return "jsonl" if _RECORD_ON_A_LINE.match(line) and not (goes_on or options.field) else "json"


def _head(file: File, options: ReadOptions) -> tuple[bytes, bytes]:
    """The first line that is not blank, and a little of what follows."""
    head = b""
    with suppress(*READ_ERRORS):  # the format's reader reports these
        for chunk in as_utf8(file.chunks(glance=True), options.encoding):
            head = (head + chunk).lstrip()
            if b"\n" in head[:-16] or len(head) >= _HEAD_BYTES or head[:1] not in b"{[":
                break
    line, _, rest = head.partition(b"\n")
    return line, rest


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
