"""Python objects that are read once, by this process: iterables and Arrow tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import by_row
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import BATCH_BYTES, Chats, Item, Records, from_objects
from hfplug.corpus.read.sizes import bounded
from hfplug.corpus.read.typed import find_columns, from_arrow

ROWS_AT_ONCE = 1000


def advancing(items: Iterable[Item], advance: Advance) -> Iterator[Item]:
    """For items that were not read from bytes: their progress is about the size of their text."""
    for item in items:
        yield item
        if isinstance(item, Records):
            advance(BATCH_BYTES if isinstance(item.documents, Chats) else item.documents.nbytes)


@dataclass(frozen=True, kw_only=True)
class StreamPart(Part):
    """Texts, chats or records from any iterable."""

    objects: Iterable[Any]

    @property
    def one_shot(self) -> bool:
        return True

    def _read(self, advance: Advance) -> Iterator[Item]:
        if isinstance(self.objects, list | tuple) and not self.wanted.others:
            return advancing(self._read_list(self.objects), advance)
        return advancing(self._read_from(0), advance)

    def _read_from(self, start: int) -> Iterator[Item]:
        objects = islice(enumerate(self.objects), start, None)
        return from_objects(objects, self.wanted, by_row(self.name), self.options.skip_bad)

    def _read_list(self, objects: Sequence[Any]) -> Iterator[Item]:
        """Arrow converts plain texts at once. From the first thing that it refuses, go by row."""
        for start in range(0, len(objects), ROWS_AT_ONCE):
            try:
                texts = pa.array(objects[start : start + ROWS_AT_ONCE], pa.large_string())
            except (pa.ArrowException, UnicodeError):
                yield from self._read_from(start)
                return
            yield from bounded(texts)


@dataclass(frozen=True, kw_only=True)
class TablePart(Part):
    """Arrow tables of one schema. `scan` gives them, with at least the columns that it is told."""

    schema: pa.Schema
    scan: Callable[[list[str]], Iterable[pa.Table | pa.RecordBatch]]
    files: tuple[str, ...] = ()

    @property
    def one_shot(self) -> bool:
        return True

    @property
    def local_paths(self) -> tuple[str, ...]:
        return self.files

    def _read(self, advance: Advance) -> Iterator[Item]:
        columns = find_columns(self.schema, self.wanted)
        tables = self.scan(list(dict.fromkeys(path[0] for path in columns.paths)))
        return from_arrow(tables, self.wanted, columns, 0, advance)
