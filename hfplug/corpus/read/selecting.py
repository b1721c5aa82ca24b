"""Select the columns of any format's batches, and check the documents."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Literal, TypeVar

import pyarrow as pa

from hfplug.chat import is_chat
from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import (
    STRINGS,
    VIEWS,
    ColumnPath,
    Values,
    as_python,
    is_json,
    is_valid,
    stored_column,
    string_array,
)
from hfplug.corpus.read.batch import Batch, Item
from hfplug.corpus.read.columns import (
    MAPPINGS,
    Columns,
    match,
    record_paths,
    record_values,
    top_level,
)
from hfplug.corpus.read.faults import NOT_UTF8, Fault, Places, until_damage
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.storage.files import File
from hfplug.errors import SourceError

_RECORDS_SEARCHED = 1000  # for a column, when records have no schema
_RECORDS_SEARCHED_BESIDE_CHATS = 20
_CAST_TO_TEXT = (*VIEWS, pa.binary(), pa.large_binary(), pa.null())
_LONE_SURROGATE = Fault("the text has a lone surrogate, which is not a character")

T = TypeVar("T")
Kind = Literal["text", "chats", "completions"]


@dataclass(frozen=True)
class Records:
    """Valid `texts`, or else the columns that make `chats`. A row of either may be null."""

    texts: pa.Array | None
    chats: dict[str, Values]
    others: dict[str, Values]  # for `keep` and `group_by`
    places: Places
    unfinished: bool = False

    @property
    def kind(self) -> Kind:
        return "completions" if "completion" in self.chats else "chats" if self.chats else "text"

    @property
    def is_all_null(self) -> bool:
        return self.texts is not None and self.texts.null_count == len(self.texts)


def select(part: Part, advance: Advance) -> Iterator[Records | Fault]:
    return select_from(part, read_batches(part, advance))


def select_from(part: Part, items: Iterator[Item]) -> Iterator[Records | Fault]:
    return _ending_at_damage(part, _select(part, items))


def read_batches(part: Part, advance: Advance) -> Iterator[Item]:
    return _ending_at_damage(part, part.format.read(part, advance))


def _ending_at_damage(part: Part, items: Iterable[T]) -> Iterator[T | Fault]:
    """An error from a file is a fault in it. One from the user's own code is theirs to see."""
    return until_damage(part.source.name, items) if isinstance(part.source, File) else iter(items)


def _select(part: Part, items: Iterator[Item]) -> Iterator[Records | Fault]:
    head, columns = find_columns(part, items)
    for index, item in enumerate(chain(_emptying(head), items)):
        if isinstance(item, Fault):
            yield item
            continue
        if not (index or part.start):
            _check_json_fields(part, item, columns)
        yield from _check(part, item, columns)


def _emptying(items: list[Item]) -> Iterator[Item]:
    while items:
        yield items.pop(0)


def find_columns(part: Part, items: Iterator[Item]) -> tuple[list[Item], Columns]:
    """Read until the columns are known. Return what was read, and the columns."""
    projection, head, seen = part.projection, [], 0
    names = [projection.main, *projection.required]
    depth = 2 + max(name.count(".") for name in names)
    known: dict[ColumnPath, None] = {}

    def records() -> Iterator[Any]:
        for item in items:
            head.append(item)
            if isinstance(item, Batch) and isinstance(item.records, list) and not item.columns:
                yield from item.records
            else:
                yield item

    for seen, record in zip(range(1, _RECORDS_SEARCHED + 1), records(), strict=False):
        if isinstance(record, Batch):
            table: Any = record.records
            return head, record.columns or projection.find_in_schema(table.schema)
        if isinstance(record, Mapping):
            known.update(dict.fromkeys(record_paths(record, depth)))
            lacking = [name for name in names if not match(name, list(known))]
            may_be_chats = lacking == names[:1] and seen >= _RECORDS_SEARCHED_BESIDE_CHATS
            if not lacking or (may_be_chats and projection.usual_columns(top_level(known))):
                break
        elif not (known or record is None or isinstance(record, Fault)):
            projection.only_documents("a list of documents")
            break
    try:
        return head, projection.find_in_records(known)
    except SourceError as error:
        for fault in head:
            if isinstance(fault, Fault) and not part.options.skip_bad:
                raise fault.error() from None
        only = record if seen == 1 and isinstance(record, Mapping) else {}
        if lists := [key for key, value in only.items() if isinstance(value, list)]:
            error.args = (f"{error} If {lists[0]!r} lists the records, give it as `field=`.",)
        raise


def _check_json_fields(part: Part, batch: Batch, columns: Columns) -> None:
    """No schema tells a mistyped field of a JSON column, but the first rows do."""
    if isinstance(batch.records, list):
        return
    for name, path in [(part.options.column, columns.main), *columns.others.items()]:
        column, inner = stored_column(batch.records, path)
        outer = path[: len(path) - len(inner)]
        records = (each for each in (as_python(column) if inner else ()) if isinstance(each, dict))
        known = {(*outer, *p): None for each in records for p in record_paths(each, len(inner))}
        if known and path not in known:
            raise part.projection.missing(name, list(known))


def _column(batch: Batch, path: ColumnPath) -> Values:
    if isinstance(batch.records, list):
        return record_values(batch.records, path)
    column, inner = stored_column(batch.records, path)
    return record_values(as_python(column), inner) if inner else column


def _main_column(batch: Batch, path: ColumnPath) -> Values:
    """In a list, a record that is no mapping is itself the document."""
    column = _column(batch, path)
    if isinstance(batch.records, list):
        pairs = zip(batch.records, column, strict=True)
        return [value if isinstance(record, MAPPINGS) else record for record, value in pairs]
    if isinstance(column, list) or is_json(column.type):
        return as_python(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in _CAST_TO_TEXT:
        column = column.cast(pa.large_binary()).view(pa.large_string())
    return column


def _check(part: Part, batch: Batch, columns: Columns) -> Iterator[Records | Fault]:
    others = {name: _column(batch, path) for name, path in columns.others.items()}
    for name, value in part.source.partitions.items() if part.projection.others else ():
        is_asked_for = name in part.projection.others
        if is_asked_for and all(each is None for each in as_python(others.get(name, []))):
            others[name] = [value] * len(batch.records)
    context: dict[str, Values] | None = None
    for span, documents in _documents(part, batch, columns):
        places = batch.places[span]
        own = {name: values[span] for name, values in others.items()}
        if isinstance(documents, Fault):
            yield places.locate(documents)
        elif isinstance(documents, dict):
            context = _context(batch, columns) if context is None else context
            chats = documents | {name: values[span] for name, values in context.items()}
            yield Records(None, chats, own, places)
        else:
            yield Records(documents, {}, own, places, batch.unfinished)


def _context(batch: Batch, columns: Columns) -> dict[str, Values]:
    if not isinstance(batch.records, list):
        found = columns.context_among(batch.records.schema.names)
        return {name: _column(batch, (spellings[0],)) for name, spellings in found.items()}
    keys = set().union(*(each for each in batch.records if isinstance(each, MAPPINGS)))
    context: dict[str, Values] = {}
    for name, (first, *others) in columns.context_among(keys).items():
        values = record_values(batch.records, (first,))
        for other in others:  # joined files may each have their own spelling
            pairs = zip(values, record_values(batch.records, (other,)), strict=True)
            values = [second if value is None else value for value, second in pairs]
        if any(value is not None for value in values):
            context[name] = values
    return context


def _documents(part: Part, batch: Batch, columns: Columns) -> Iterable[tuple[slice, Any]]:
    """Each run of rows of one kind: Arrow strings, the columns of chats by name, or one fault."""
    everything = slice(None)
    column = _main_column(batch, columns.main)
    if columns.fields:
        found = {name: _column(batch, path) for name, path in columns.fields.items()}
        return [(everything, found | {next(iter(found)): column})]
    if isinstance(column, list):
        return _runs(column, columns)
    if hasattr(column.type, "value_type"):
        if is_chat(next((each.as_py() for each in column if each.is_valid), [])):
            return [(everything, {"messages": column})]
        return _runs(column.to_pylist(), columns)
    if column.type not in STRINGS:
        raise SourceError(
            f"{part.source.name}: column {'.'.join(columns.main)!r} holds {column.type}, not text "
            "or chat messages. Choose another with `column=`."
        )
    if is_valid(column) and not (columns.may_hold_json and _may_list_messages(column)):
        return [(everything, column)]
    column = column.cast(pa.large_binary())
    column.validate(full=True)  # raises if the fault is in the offsets, and not the text
    return _runs(column.to_pylist(), columns)


def _may_list_messages(strings: pa.Array) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring_regex(strings, r'^\s*\[\s*["{]')).as_py())


def _runs(values: list[Any], columns: Columns) -> Iterator[tuple[slice, Any]]:
    may_hold_json = columns.may_hold_json
    # After a first chat, lists are taken on trust: rendering names the fault in a bad one.
    has_chats = is_chat(next((value for value in values if value is not None), ""))
    checked: list[Any] = [
        v if has_chats and type(v) is list else _checked(v, may_hold_json) for v in values
    ]
    kind = next((type(value) for value in checked if value is not None), bytes)
    kinds = [kind := kind if value is None else type(value) for value in checked]
    start = 0
    for kind, group in groupby(kinds):
        run = checked[start : (stop := start + len(list(group)))]
        if kind is Fault:
            for row, fault in enumerate(run, start):
                yield slice(row, row + 1), fault or string_array([None])
        else:
            yield slice(start, stop), string_array(run) if kind is bytes else {"messages": run}
        start = stop


def _checked(value: Any, may_hold_json: bool) -> Any:
    """A text's bytes, a chat, None, or a `Fault`."""
    try:
        if isinstance(value, bytes):
            value = value.decode(errors="surrogatepass")
        if isinstance(value, str):
            return value if may_hold_json and is_chat(value) else value.encode()
    except UnicodeEncodeError:
        return _LONE_SURROGATE
    except UnicodeDecodeError:
        return NOT_UTF8
    if value is None or is_chat(value):
        return value
    cause = f"{reprlib.repr(value)[:60]} is neither text nor a list of chat messages with roles"
    return Fault(cause, "Check `column=`, and `field=` for JSON")
