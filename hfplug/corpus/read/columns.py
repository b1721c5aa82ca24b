"""Find the columns to read among those that a source has."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from hfplug.chat import BESIDE_CHATS, chat_columns
from hfplug.corpus.read.arrays import STRINGS, ColumnPath, is_json
from hfplug.corpus.read.options import ReadOptions
from hfplug.errors import SourceError

MAPPINGS = (dict, Mapping)  # the first is much quicker to test for
# Only under such a name is a string of JSON a chat. A corpus of code may hold one as plain text.
_CHAT_NAMES = re.compile(
    r"messages|conversation|chat|dialog|turns|prompt|completion|chosen|rejected", re.IGNORECASE
)
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Columns:
    """Where one source has the columns to read."""

    main: ColumnPath  # the texts or chats, or the first of the `fields`
    others: dict[str, ColumnPath] = field(default_factory=dict)  # by the names that were asked for
    # Read too where the documents are not plain text, such as tools. Records may spell them freely.
    context: tuple[str, ...] = ()
    fields: dict[str, ColumnPath] = field(default_factory=dict)  # such as prompt and completion

    @property
    def documents(self) -> list[ColumnPath]:
        return list(self.fields.values()) or [self.main]

    @property
    def paths(self) -> list[ColumnPath]:
        context = [(name,) for name in self.context]
        return list(dict.fromkeys([*self.documents, *self.others.values(), *context]))

    @property
    def names(self) -> list[str]:
        """The top-level columns."""
        return list(dict.fromkeys(path[0] for path in self.paths))

    def context_among(self, names: Iterable[Any]) -> dict[str, list[str]]:
        """The spellings of each column of the context, the exact one first."""
        wanted = set(map(_plain, self.context))
        found: dict[str, list[str]] = {}
        for name in sorted(name for name in names if isinstance(name, str)):
            if (plain := _plain(name)) in wanted:
                spellings = found.setdefault(plain, [])
                spellings.insert(0 if name == plain else len(spellings), name)
        return found

    @property
    def may_hold_json(self) -> bool:
        return bool(_CHAT_NAMES.search(self.main[-1]))


@dataclass(frozen=True)
class Projection:
    """The columns that were asked for. `others` maps each name to the option that asks for it."""

    source: str
    main: str
    others: dict[str, str]
    optional: frozenset[str] = frozenset()
    for_labels: bool = False

    @property
    def required(self) -> list[str]:
        return [name for name in self.others if name not in self.optional]

    def find(self, paths: Iterable[ColumnPath]) -> Columns:
        """The columns of a source that has these paths."""
        known = list(paths)
        main = match(self.main, known)
        names = top_level(known)
        usual = self.usual_columns(names) if main is None or self.for_labels else {}
        fields: dict[str, ColumnPath] = {key: (name,) for key, name in usual.items()}
        if (main := next(iter(fields.values()), main)) is None:
            raise self.missing(self.main, known)
        others = {name: path for name in self.others if (path := match(name, known))}
        for name in self.required:
            if name not in others:
                raise self.missing(name, known)
        context = tuple(name for name in names if _plain(name) in BESIDE_CHATS)
        return Columns(main, others, context, fields if len(fields) > 1 else {})

    def find_in_schema(self, schema: pa.Schema) -> Columns:
        types = dict(nested_fields(schema))
        paths = [path for path, _ in nested_fields(schema)]
        # No schema lists what is inside a JSON column, so any field may be there.
        for path in (path for path, kind in types.items() if is_json(kind)):
            for steps in (name.split(".") for name in {self.main, *self.others}):
                if len(steps) > len(path) and match(".".join(steps[: len(path)]), [path]):
                    paths.append((*path, *steps[len(path) :]))
        columns = self.find(paths)
        is_text = types.get(columns.main) in STRINGS and not columns.may_hold_json
        return Columns(columns.main, columns.others) if is_text and not columns.fields else columns

    def find_in_records(self, paths: Iterable[ColumnPath]) -> Columns:
        """Records have no schema, so a later one may have an optional column that these lack."""
        known = list(paths)
        columns = self.find(known) if known else Columns((self.main,))
        unseen: dict[str, ColumnPath] = {name: (name,) for name in self.others}
        return Columns(columns.main, unseen | columns.others, BESIDE_CHATS, columns.fields)

    def usual_columns(self, names: list[str]) -> dict[str, str]:
        """Those that make chats by their names, unless the user has chosen another column."""
        if self.main == ReadOptions.column:
            return chat_columns(names)
        found = chat_columns(names, self.main) if self.for_labels else {}
        return found if len(found) > 1 else {}

    def missing(self, name: str, paths: Sequence[ColumnPath]) -> SourceError:
        names = [".".join(path) for path in paths]
        alike = sum(_plain(other) == _plain(name) for other in names)
        listed = ", ".join(repr(other[:60]) for other in names[:_NAMES_SHOWN]) or "none"
        option = "column" if name == self.main else self.others[name]
        return SourceError(
            f"{self.source} has {'more than one' if alike > 1 else 'no'} column {name!r}. Its "
            f"columns: {listed}{', ...' * (len(names) > _NAMES_SHOWN)}. "
            f"Choose one with `{option}=`."
        )

    def only_documents(self, kind: str) -> Columns:
        """The columns of a source that holds nothing but its documents."""
        for name in self.required:
            option = self.others[name]
            raise SourceError(f"{self.source} is {kind}, which has no columns for `{option}=`.")
        return Columns((self.main,))

    def is_record(self, value: Any) -> bool:
        """Whether a list's item has columns to read. A message is only a part of a document."""
        is_mapping = isinstance(value, dict)
        return (
            is_mapping and bool(self.relevant(value)) and value.keys().isdisjoint(("role", "from"))
        )

    def relevant(self, names: Iterable[Any]) -> list[Any]:
        """Those top-level columns that may hold anything to read."""
        names = list(names)
        usual = self.usual_columns(list(map(str, names))).values()
        wanted = [f"{_plain(name)}." for name in (self.main, *self.others, *BESIDE_CHATS, *usual)]
        return [n for n in names if any(each.startswith(f"{_plain(str(n))}.") for each in wanted)]


def _plain(name: str) -> str:
    return name.strip().casefold()


def match(wanted: str, paths: Sequence[ColumnPath]) -> ColumnPath | None:
    """The column spelled exactly so, or else the one that differs only in case and padding."""
    for spelling in (str, _plain):
        found = [path for path in paths if spelling(".".join(path)) == spelling(wanted)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def top_level(paths: Iterable[ColumnPath]) -> list[str]:
    return [path[0] for path in paths if len(path) == 1]


def nested_fields(fields: Iterable[pa.Field]) -> Iterator[tuple[ColumnPath, pa.DataType]]:
    for each in fields:
        yield (each.name,), each.type
        if pa.types.is_struct(each.type):
            yield from (((each.name, *path), kind) for path, kind in nested_fields(each.type))


def record_paths(record: Mapping[str, Any], depth: int) -> Iterator[ColumnPath]:
    for key, value in record.items():
        yield (str(key),)
        if depth > 1 and isinstance(value, Mapping):
            yield from ((str(key), *path) for path in record_paths(value, depth - 1))


def record_values(records: list[Any], path: ColumnPath) -> list[Any]:
    for name in path:
        records = [each.get(name) if isinstance(each, MAPPINGS) else None for each in records]
    return records
