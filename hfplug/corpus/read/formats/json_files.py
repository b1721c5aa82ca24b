"""JSON files: a list of records, records one after another, or an object of columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.batch import Item, batches_of_records
from hfplug.corpus.read.columns import Columns, match
from hfplug.corpus.read.faults import READ_ERRORS, Fault, Places
from hfplug.corpus.read.formats.byte_ranges import peek_chunks, read_chunks
from hfplug.corpus.read.formats.json_text import BadJsonError, JsonReader
from hfplug.corpus.read.part import Format, Part
from hfplug.errors import SourceError

_CONTAINERS = ("[", "{")
_ENDED = object()


def read(part: Part, advance: Advance) -> Iterator[Item]:
    readers = [JsonReader(read_chunks(part, advance))]
    if not part.options.field and (keys := column_keys(part)):
        # Each column has a reader. A pipe allows that, as it has kept all that the search read.
        names = part.projection.relevant(keys)
        readers += (JsonReader(peek_chunks(part)) for _ in names[1:])
        columns = dict(zip(names, map(_cells, readers, names), strict=True))
        records = _rows(dict.fromkeys(keys), columns)
    else:
        records = _records(part, readers[0])
    yield from batches_of_records(_numbered(records, readers), Places(part.file.name))


JSON = Format(read)


def _numbered(records: Iterable[Any], readers: list[JsonReader]) -> Iterator[tuple[int, Any, int]]:
    row, (first, *others) = -1, readers
    try:
        for row, record in enumerate(records):
            size = first.last_length
            for reader in others:
                size += reader.last_length
            yield row, record, size
    except BadJsonError as error:
        yield row + 1, replace(error.args[0], ends_file=True), 0


def _records(part: Part, reader: JsonReader) -> Iterator[Any]:
    field, is_empty, found = part.options.field, not reader.peek(), False
    while start := reader.peek():
        for record in _listed(reader, field) if field or start == "[" else [reader.value()]:
            found = True
            yield record
    if field and not (found or is_empty):
        raise SourceError(f"{part.file.name} has no records under {field!r}. Check `field=`.")


def column_keys(part: Part) -> list[str]:
    """The keys of the columns, if the file's only record is an object of columns."""
    reader, keys, has_texts = JsonReader(peek_chunks(part)), [], False
    try:
        for key in map(str, reader.members() if reader.peek() == "{" else ()):
            keys += [key] * (reader.peek() in _CONTAINERS)
            if not match(part.options.column, [(key,)]):
                reader.skip()
                continue
            documents = _documents(reader, Columns((key,)).may_hold_json)
            if not (has_texts := next(documents, True)) or not all(documents):
                return []
        return keys if has_texts and not reader.peek() else []
    except BadJsonError:
        return []
    except READ_ERRORS:
        return keys if has_texts else []  # the rows before the damage can still be read


def _documents(reader: JsonReader, may_hold_json: bool) -> Iterator[bool]:
    """Whether the next value is a column of documents, as far as each of its members shows."""
    if reader.peek() not in _CONTAINERS:
        yield False
    is_known = False
    for key in reader.members():
        cell = reader.value()
        if key is not None and not key.isdecimal():  # pandas writes a column as {"0": ...}
            yield False
        if cell is not None and not is_known:
            is_message = may_hold_json and isinstance(cell, str) and cell.startswith("{")
            is_known = True
            yield isinstance(cell, str | list | Fault) and not is_message


def _cells(reader: JsonReader, column: str) -> Iterator[Any]:
    for key in reader.members():
        if key == column:
            yield from reader.values()
        else:
            reader.skip()


def _rows(blank: dict[str, None], columns: dict[str, Iterator[Any]]) -> Iterator[Any]:
    for cells in zip_longest(*columns.values(), fillvalue=_ENDED):
        if _ENDED in cells:
            names = ", ".join(map(repr, columns))
            raise BadJsonError(Fault(f"the columns {names} differ in length", "Mend them"))
        fault = next((cell for cell in cells if isinstance(cell, Fault)), None)
        yield fault or blank | dict(zip(columns, cells, strict=True))


def _listed(reader: JsonReader, field: str | None) -> Iterator[Any]:
    """The members of the list that the next value is, or holds under a dotted `field`."""
    if reader.peek() != ("{" if field else "["):
        reader.skip()
    elif not field:
        yield from reader.values()
    else:
        for key in reader.members():
            if f"{field}.".startswith(f"{key}."):
                yield from _listed(reader, field[len(f"{key}.") :])
            else:
                reader.skip()
