"""JSON Lines."""

import io
import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import is_valid
from hfplug.corpus.read.batch import Batch, Item, batches_of_records
from hfplug.corpus.read.columns import Columns, record_values
from hfplug.corpus.read.faults import NOT_UTF8, READ_ERRORS, Places, until_damage
from hfplug.corpus.read.formats import json_files
from hfplug.corpus.read.formats.byte_ranges import (
    line_blocks,
    lines_of,
    peek_chunks,
    read_chunks,
    split_after,
)
from hfplug.corpus.read.formats.json_text import (
    TOO_DEEP,
    BadJsonError,
    JsonReader,
    invalid,
    within_depth,
)
from hfplug.corpus.read.part import Format, Part
from hfplug.corpus.read.selecting import find_columns
from hfplug.corpus.read.storage.files import File, as_utf8

_FIX = "Mend the line, or use `input_format='json'` if records span lines"
_HEAD_BYTES = 1 << 20
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


def split(part: Part, target_bytes: int) -> list[Part]:
    is_cut = round(part.size / target_bytes) > 1 and _is_line_based(part)
    return split_after(b"\n", part, target_bytes) if is_cut else [part]


def read(part: Part, advance: Advance) -> Iterator[Item]:
    """Arrow parses each block. Python parses one that Arrow refuses, or that has nested values."""
    if part.stop is None and not _is_line_based(part):
        yield from json_files.read(part, advance)
        return
    # Every range takes its columns from the start of the file, so that they all agree.
    with closing(_first_records(part)) as items:
        head, columns = find_columns(part, until_damage(part.file.name, items))
    schema = _schema_of(head, columns)
    line, places = 1, lines_of(part)
    for block in line_blocks(read_chunks(part, advance), cr_ends_line=False):
        line_ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        table = _parse_block(block, schema, columns) if schema else None
        # Arrow does not hold records to one a line.
        if table is not None and len(table) == line_ends + (not block.endswith(b"\n")):
            yield Batch(table, places.at(range(line, line + len(table))), columns)
        else:
            for item in batches_of_records(_parse_lines(io.BytesIO(block), line), places):
                yield item._replace(columns=columns) if isinstance(item, Batch) else item
        line += line_ends


JSON_LINES = Format(read, split)


def _is_line_based(part: Part) -> bool:
    """Under this suffix there may also be one list, one table, or lines that end in CR."""
    line, rest = head_of(part.file, part.options.encoding)
    if is_record(line) and rest.strip():
        return True
    if json_files.column_keys(part):
        return False
    with suppress(BadJsonError, *READ_ERRORS):  # reading meets these again
        if (reader := JsonReader(peek_chunks(part))).peek() == "[":
            first = next(reader.values(), None)
            return not part.projection.is_record(first)  # or else each line is a list
        return not next(line_blocks(peek_chunks(part)), b"").endswith(b"}\r")
    return True


def _first_records(part: Part) -> Generator[Item, None, None]:
    line, places = 1, Places(part.file.name, int)
    for block in line_blocks(peek_chunks(part), cr_ends_line=False):
        yield from batches_of_records(_parse_lines(io.BytesIO(block), line), places)
        line += block.count(b"\n")


def _parse_lines(lines: Iterable[bytes], first: int) -> Iterator[tuple[int, Any, int]]:
    for line, data in enumerate(lines, first):
        if not data.isspace():
            yield line, _parse_line(data), len(data)


def head_of(file: File, encoding: str) -> tuple[bytes, bytes]:
    """The first line that is not blank, and a little of what follows."""
    head = b""
    with suppress(*READ_ERRORS):  # the format's reader reports these
        for chunk in as_utf8(file.chunks(peek=True), encoding):
            head = (head + chunk).lstrip()
            if b"\n" in head[:-16] or len(head) >= _HEAD_BYTES or head[:1] not in b"{[":
                break
    line, _, rest = head.partition(b"\n")
    return line, rest


def is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _parse_line(data: bytes) -> Any:
    try:
        text = data.decode().removeprefix("\ufeff")  # files that were joined have several
        return within_depth(json.loads(text), len(text))
    except UnicodeDecodeError:
        return NOT_UTF8
    except RecursionError:
        return TOO_DEEP
    except json.JSONDecodeError as error:
        return invalid(f"{error.msg}, column {error.colno}", _FIX)
    except ValueError as error:  # a number of thousands of digits
        return invalid(error, _FIX)


def _schema_of(head: list[Item], columns: Columns) -> pa.Schema | None:
    """The columns to read, typed so that Arrow guesses nothing, if they hold simple values."""
    if columns.fields:
        return None
    records = [record for item in head if isinstance(item, Batch) for record in item.records]
    schemas: list[pa.Schema] = []
    for path in dict.fromkeys([columns.main, *columns.others.values()]):
        first = next((value for value in record_values(records, path) if value is not None), "")
        kind = _ARROW_TYPES.get(type(first))
        if kind is None or (not schemas and kind != pa.string()):
            return None
        for name in reversed(path[1:]):
            kind = pa.struct([(name, kind)])
        schemas.append(pa.schema([(path[0], kind)]))
    try:
        return pa.unify_schemas(schemas)
    except pa.ArrowException:  # a null was taken for a string, and a field inside it is wanted
        return None


def _has_context(block: bytes, columns: Columns) -> bool:
    """Whether a record may have one of these columns, which the schema leaves out."""
    return bool(re.search(rf'(?i)"\s*({"|".join(columns.context)})\s*"'.encode(), block))


def _parse_block(block: bytes, schema: pa.Schema, columns: Columns) -> pa.Table | None:
    if not block.startswith(b"{") or (columns.may_hold_json and _has_context(block, columns)):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except (pa.ArrowException, OverflowError):
        return None
    # Arrow lets bad bytes through. Those in the documents are found when they are selected.
    return table if not columns.others or is_valid(table) else None
