"""JSON Lines, and JSON files that hold a list of records."""

import io
import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hfplug.corpus.read.columns import ColumnPath, arrow_column, record_value
from hfplug.corpus.read.faults import ENCODING_FIX, Fault
from hfplug.corpus.read.files import FilePart, buffered
from hfplug.corpus.read.records import (
    Item,
    Records,
    by_row,
    from_objects,
    from_values,
    is_valid,
    search_columns,
    values_of,
)
from hfplug.corpus.read.separated import SeparatedPart
from hfplug.errors import SourceError

_JSON_LINE_FIX = "Mend the line, or use --input-format json if records span lines"
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


class JsonLinesPart(SeparatedPart):
    """Arrow parses each block. One that it refuses is read line by line, to find the fault."""

    def _read_file(self) -> Iterator[Item]:
        blocks = self.line_blocks()
        first = next(blocks, b"")
        # Every range takes its columns from the start of the file, so that they all agree.
        whole = replace(self, start=0, stop=None)
        opening = first if self.stop is None else next(whole.line_blocks(), b"")
        head, paths = search_columns(self.name, self._objects(opening, 1), self.options)
        schema = _schema_of([item[1] for item in head if not isinstance(item, Fault)], paths)
        line = 1
        for block in chain([first], blocks):
            line_ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if records := _parse_block(block, line_ends, schema, paths):
                yield records
            else:
                rows = (values_of(item, paths) for item in self._objects(block, line))
                yield from from_values(rows, self._fault, len(paths) > 1)
            line += line_ends

    def _objects(self, block: bytes, first_line: int) -> Iterator[tuple[int, Any] | Fault]:
        for line, data in enumerate(io.BytesIO(block), first_line):
            if data.isspace():
                continue
            try:
                yield line, json.loads(data.decode("utf-8-sig"))
            except UnicodeDecodeError:
                yield self._fault(line, "the bytes are not UTF-8", ENCODING_FIX)
            except (ValueError, RecursionError) as error:
                detail = f"{error.msg}, column {error.colno}" if hasattr(error, "colno") else error  # type: ignore[union-attr]
                yield self._fault(line, f"this is not valid JSON ({detail})", _JSON_LINE_FIX)


def _schema_of(records: list[Any], paths: list[ColumnPath]) -> pa.Schema | None:
    """The wanted columns alone, typed so that Arrow guesses nothing, if they are simple."""
    fields: list[pa.Field] = []
    for path in paths:
        values = (record_value(record, path) for record in records)
        kind = _ARROW_TYPES.get(type(next((v for v in values if v is not None), "")))
        if kind is None or (not fields and kind != pa.string()):
            return None
        for name in reversed(path[1:]):
            kind = pa.struct([(name, kind)])
        fields.append(pa.field(path[0], kind))
    return pa.schema(fields) if len({field.name for field in fields}) == len(fields) else None


def _parse_block(
    block: bytes, line_ends: int, schema: pa.Schema | None, paths: list[ColumnPath]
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
    columns = [arrow_column(table, path) for path in paths]
    return Records(*columns) if all(map(is_valid, columns)) else None


class JsonPart(FilePart):
    """A list of records, at the top or under `options.field`, or records one after another."""

    def _read_file(self) -> Iterator[Item]:
        return from_objects(self.name, self._objects(), self.options, by_row(self.name))

    def _objects(self) -> Iterator[tuple[int, Any] | Fault]:
        import ijson

        with self.file.open_utf8(self.options.encoding) as raw:
            stream = buffered(raw)
            if stream.peek(3).startswith(BOM_UTF8):
                stream.read(3)
            start = stream.peek(1).lstrip()[:1]
            if not stream.peek(1):
                return
            field = self.options.field
            prefix = f"{field}.item" if field else "item" if start == b"[" else ""
            row = 0
            try:
                for record in ijson.items(stream, prefix, multiple_values=True, use_float=True):
                    yield row, record
                    row += 1
                if field and not row:
                    raise SourceError(f"{self.name} has no records under {field!r}. Check --field.")
            except ijson.JSONError as error:
                message = error.args[0]
                detail = message.decode(errors="replace") if isinstance(message, bytes) else message
                detail = detail.splitlines()[0].rstrip(".")
                cause = f"this is not valid JSON ({detail})"
                yield Fault(
                    self.name, cause, "Mend it, or check --encoding", row=row, ends_file=True
                )


def starts_with_record(head: bytes) -> bool:
    """Whether the first line is a JSON object, as in JSON Lines."""
    try:
        return isinstance(json.loads(head.lstrip().partition(b"\n")[0]), dict)
    except (ValueError, RecursionError):
        return False
