"""Find the wanted columns among those that a source has."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hfplug.errors import SourceError

ColumnPath = tuple[str, ...]  # a column's name, then the names of the fields to go down through

BESIDE_CHATS = ("tools", "chat_template_kwargs")  # these apply row by row, as in TRL
# Only under such a name is a string of JSON a chat. A corpus of code may hold one as plain text.
_CHAT_NAMES = re.compile(
    r"messages|conversation|chat|dialog|turns|prompt|completion|chosen|rejected", re.IGNORECASE
)
MAPPINGS = (dict, Mapping)  # the first is much quicker to test for
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Columns:
    """The paths in one source of the documents, and of the other columns by their wanted names."""

    text: ColumnPath
    others: dict[str, ColumnPath] = field(default_factory=dict)

    @property
    def named_like_chats(self) -> bool:
        return bool(_CHAT_NAMES.search(self.text[-1]))

    @property
    def paths(self) -> list[ColumnPath]:
        return list(dict.fromkeys([self.text, *self.others.values()]))


@dataclass(frozen=True)
class Wanted:
    """The names of the columns to read. `others` maps each to the option that asks for it."""

    source: str
    text: str
    others: dict[str, str]
    optional: frozenset[str] = frozenset()

    @property
    def required(self) -> list[str]:
        return [self.text, *(name for name in self.others if name not in self.optional)]

    def find(self, paths: Iterable[ColumnPath]) -> Columns:
        known = list(paths)
        found = {name: match(name, known) for name in (self.text, *self.others)}
        for name in self.required:
            if found[name] is None:
                raise self.missing(name, known)
        others = {name: path for name in self.others if (path := found[name])}
        return Columns(found[self.text] or (), others)

    def missing(self, name: str, paths: Sequence[ColumnPath]) -> SourceError:
        names = [".".join(path) for path in paths]
        alike = sum(_plain(other) == _plain(name) for other in names)
        listed = ", ".join(repr(other[:60]) for other in names[:_NAMES_SHOWN]) or "none"
        option = "column" if name == self.text else self.others[name]
        return SourceError(
            f"{self.source} has {'more than one' if alike > 1 else 'no'} column {name!r}. Its "
            f"columns: {listed}{', ...' * (len(names) > _NAMES_SHOWN)}. "
            f"Choose one with `{option}=`."
        )

    def refuse_others(self, kind: str) -> None:
        """For a source that holds nothing but its documents."""
        for name, option in self.others.items():
            if name not in self.optional:
                raise SourceError(f"{self.source} is {kind}, which has no columns for `{option}=`.")

    def could_be_in(self, column: str) -> bool:
        """Whether a top-level column may hold anything that is wanted."""
        start = _plain(column) + "."
        names = (self.text, *self.others, *BESIDE_CHATS)
        return any(f"{_plain(name)}.".startswith(start) for name in names)


def _plain(name: str) -> str:
    return name.strip().casefold()


def match(wanted: str, paths: Sequence[ColumnPath]) -> ColumnPath | None:
    """The column spelled exactly so, or else the one that differs only in case and padding."""
    for spelling in (str, _plain):
        found = [path for path in paths if spelling(".".join(path)) == spelling(wanted)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def record_paths(record: Mapping[str, Any], depth: int) -> Iterator[ColumnPath]:
    for key, value in record.items():
        yield (str(key),)
        if depth > 1 and isinstance(value, Mapping):
            yield from ((str(key), *path) for path in record_paths(value, depth - 1))


def record_value(record: Any, path: ColumnPath) -> Any:
    for name in path:
        record = record.get(name) if isinstance(record, MAPPINGS) else None
    return record
