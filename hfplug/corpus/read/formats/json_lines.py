"""JSON Lines."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hfplug.chat import is_chat
from hfplug.corpus.progress import Advance
from hfplug.corpus.read.columns import Columns, record_value
from hfplug.corpus.read.faults import NOT_UTF8, READ_ERRORS, Fault, Flaw, until_damage
from hfplug.corpus.read.formats.json_files import JsonPart
from hfplug.corpus.read.formats.json_text import (
    TOO_DEEP,
    BadJsonError,
    JsonReader,
    invalid,
    within_depth,
)
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import Item, Numbered, Records, from_rows, rows_of, search_columns
from hfplug.corpus.read.separated import SeparatedPart, line_blocks
from hfplug.corpus.read.storage.files import File, as_utf8
from hfplug.corpus.read.typed import is_plain_text, is_valid, stored_column

_FIX = "Mend the line, or use `input_format='json'` if records span lines"
_HEAD_BYTES = 1 << 20
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


class JsonLinesPart(SeparatedPart, JsonPart):
    """Arrow parses each block. One that it refuses is read line by line, to find the fault."""

    def split(self, target_bytes: int) -> list[Part]:
        is_cut = round(self.size / target_bytes) > 1 and self._is_line_based()
        return super().split(target_bytes) if is_cut else [self]

    def _is_line_based(self) -> bool:
        """Under this suffix there may also be one list, one table, or lines that end in CR."""
        line, rest = head_of(self.file, self.options.encoding)
        if is_record(line) and rest.strip():
            return True
        if self._column_keys():
            return False
        with suppress(BadJsonError, *READ_ERRORS):  # reading meets these again
            if (reader := JsonReader(self._glance())).peek() == "[":
                first = next(reader.values(), None)
                has_texts = isinstance(first, dict) and any(map(self.wanted.could_be_in, first))
                return not has_texts or is_chat([first])
            return not next(line_blocks(self._glance()), b"").endswith(b"}\r")
        return True

    def _read_file(self, advance: Advance) -> Iterator[Item]:
        if self.stop is None and not self._is_line_based():
            yield from super()._read_file(advance)
            return
        # Every range takes its columns from the start of the file, so that they all agree.
        lines = chain.from_iterable(
            map(io.BytesIO, line_blocks(self._glance(), cr_ends_line=False))
        )
        objects = until_damage(self.name, self._objects(lines, 1, from_top=True))
        head, columns = search_columns(objects, self.wanted, self.options.skip_bad)
        objects.close()  # type: ignore[attr-defined]
        schema = _schema_of([item[1] for item in head if not isinstance(item, Fault)], columns)
        line = 1
        for block in line_blocks(self._chunks(advance), cr_ends_line=False):
            line_ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if records := _parse_block(block, line_ends, schema, columns):
                yield records
            else:
                rows = rows_of(self._objects(io.BytesIO(block), line), columns)
                yield from from_rows(rows, self._fault, [*columns.others], columns.named_like_chats)
            line += line_ends

    def _objects(
        self, lines: Iterable[bytes], first: int, *, from_top: bool = False
    ) -> Iterator[Numbered]:
        for line, data in enumerate(lines, first):
            if data.isspace():
                continue
            if not isinstance(record := _parse_line(data), Flaw):
                yield line, record
            else:
                yield Fault(self.name, *record, line) if from_top else self._fault(line, *record)


def head_of(file: File, encoding: str) -> tuple[bytes, bytes]:
    """The first line that is not blank, and a little of what follows."""
    head = b""
    with suppress(*READ_ERRORS):  # the format's reader reports these
        for chunk in as_utf8(file.chunks(glance=True), encoding):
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


def _schema_of(records: list[Any], columns: Columns) -> pa.Schema | None:
    """The wanted columns alone, typed so that Arrow guesses nothing, if they are simple."""
    schemas: list[pa.Schema] = []
    for path in columns.paths:
        values = (record_value(record, path) for record in records)
        kind = _ARROW_TYPES.get(type(next((v for v in values if v is not None), "")))
        if kind is None or (not schemas and kind != pa.string()):
            return None
        for name in reversed(path[1:]):
            kind = pa.struct([(name, kind)])
        schemas.append(pa.schema([(path[0], kind)]))
    try:
        return pa.unify_schemas(schemas)
    except pa.ArrowException:  # a null was taken for a string, and a field inside it is wanted
        return None


def _parse_block(
    block: bytes, line_ends: int, schema: pa.Schema | None, columns: Columns
) -> Records | None:
    if schema is None or not block.startswith(b"{"):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
    except (pa.ArrowException, OverflowError):
        return None
    if len(table) != line_ends + (not block.endswith(b"\n")):
        return None  # Arrow does not hold records to one a line
    documents = stored_column(table, columns.text)
    others = {name: stored_column(table, path) for name, path in columns.others.items()}
    is_sound = is_plain_text(documents, columns) and all(map(is_valid, others.values()))
    return Records(documents, others) if is_sound else None
