"""JSON files: a list of records, records one after another, or an object of columns."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.columns import Columns, match
from hfplug.corpus.read.faults import READ_ERRORS, Fault, Flaw, by_row, until_damage
from hfplug.corpus.read.formats.json_text import BadJsonError, JsonReader
from hfplug.corpus.read.records import Item, Numbered, from_objects
from hfplug.corpus.read.separated import SequentialPart
from hfplug.errors import SourceError

_CONTAINERS = ("[", "{")
_ENDED = object()


class JsonPart(SequentialPart):
    def _read_file(self, advance: Advance) -> Iterator[Item]:
        field = self.options.field
        if not field and (table := self._table(advance)):
            return table
        return self._items(self._records(JsonReader(self._chunks(advance)), field))

    def _items(self, records: Iterable[Any]) -> Iterator[Item]:
        numbered = until_damage(self.name, self._numbered(records))
        yield from from_objects(numbered, self.wanted, by_row(self.name), self.options.skip_bad)

    def _numbered(self, records: Iterable[Any]) -> Iterator[Numbered]:
        row = 0
        try:
            for record in records:
                is_bad = isinstance(record, Flaw)
                yield by_row(self.name)(row, *record) if is_bad else (row, record)
                row += 1
        except BadJsonError as error:
            cause, fix = error.args
            yield Fault(self.name, cause, fix, row=row, ends_file=True)

    def _records(self, reader: JsonReader, field: str | None) -> Iterator[Any]:
        is_empty, found = not reader.peek(), False
        while start := reader.peek():
            for record in _listed(reader, field) if field or start == "[" else [reader.value()]:
                found = True
                yield record
        if field and not (found or is_empty):
            raise SourceError(f"{self.name} has no records under {field!r}. Check `field=`.")

    def _table(self, advance: Advance) -> Iterator[Item] | None:
        """The rows, if the file's only record is an object of columns. Each has its own reader."""
        if not (keys := self._column_keys()):
            return None
        first, *others = [key for key in keys if self.wanted.could_be_in(key)]
        # A pipe keeps what a glance reads, and the search for keys has read all of it.
        readers = [self._chunks(advance), *(self._glance() for _ in others)]
        columns = list(map(_cells, map(JsonReader, readers), [first, *others]))
        return self._items(
            _rows(dict.fromkeys(keys), dict(zip([first, *others], columns, strict=True)))
        )

    def _column_keys(self) -> list[str]:
        reader, keys, has_texts = JsonReader(self._glance()), [], False
        try:
            for key in map(str, reader.members() if reader.peek() == "{" else ()):
                keys += [key] * (reader.peek() in _CONTAINERS)
                if not match(self.options.column, [(key,)]):
                    reader.skip()
                    continue
                documents = _documents(reader, Columns((key,)).named_like_chats)
                if not (has_texts := next(documents, True)) or not all(documents):
                    return []
            return keys if has_texts and not reader.peek() else []
        except BadJsonError:
            return []
        except READ_ERRORS:
            return keys if has_texts else []  # the rows before the damage can still be read


def _documents(reader: JsonReader, named_like_chats: bool) -> Iterator[bool]:
    """Whether the next value is a column of documents, as far as each of its members shows."""
    if reader.peek() not in _CONTAINERS:
        yield False
    is_known = False
    for key in reader.members():
        cell = reader.value()
        if (
            key is not None and not key.isdecimal()
        ):  # pandas writes a column as {"0": ..., "1": ...}
            yield False
        if cell is not None and not is_known:
            is_message = named_like_chats and isinstance(cell, str) and cell.startswith("{")
            is_known = True
            yield isinstance(cell, str | list | Flaw) and not is_message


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
            raise BadJsonError(f"the columns {names} differ in length", "Mend them")
        flaw = next((cell for cell in cells if isinstance(cell, Flaw)), None)
        yield flaw or blank | dict(zip(columns, cells, strict=True))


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
