"""Python objects: datasets, Arrow columns and iterables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.read.columns import arrow_column, find_columns, schema_paths
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part, gather
from hfplug.corpus.read.records import (
    Item,
    bounded,
    by_row,
    from_arrow,
    from_objects,
    offsets_of,
)

ROWS_AT_ONCE = 1000


@dataclass(frozen=True, kw_only=True)
class DatasetPart(Part):
    """Rows of a `datasets.Dataset`. The range counts rows."""

    dataset: Any  # in Arrow format, with the wanted columns alone
    first_row: int = 0  # the number of the dataset's row 0 in the source

    @classmethod
    def of(cls, name: str, dataset: Any, options: ReadOptions) -> "DatasetPart":
        paths = find_columns(name, options, schema_paths(dataset.features.arrow_schema))
        wanted = dataset.with_format("arrow", columns=list({path[0]: 0 for path in paths}))
        identity = dataset._fingerprint  # noqa: SLF001 (documented, in spite of its name)
        part = cls(name=name, identity=identity, options=options, size=0, dataset=wanted)
        size = sum(int(sizes.sum()) for sizes in part._row_sizes())
        return replace(part, size=size, documents=len(dataset), stop=len(dataset))

    def _tables(self) -> Iterator[pa.Table]:
        stop = len(self.dataset) if self.stop is None else self.stop - self.first_row
        for at in range(self.start - self.first_row, stop, ROWS_AT_ONCE):
            yield self.dataset[at : min(at + ROWS_AT_ONCE, stop)]

    def _paths(self) -> list[tuple[str, ...]]:
        schema = self.dataset.features.arrow_schema
        return find_columns(self.name, self.options, schema_paths(schema))

    def _row_sizes(self) -> Iterator[Any]:
        path = self._paths()[0]
        for table in self._tables():
            column = arrow_column(table, path)
            if column.type in (pa.string(), pa.large_string()):
                yield np.diff(offsets_of(column))
            else:
                yield np.full(len(column), column.nbytes // len(column))

    def split(self, target_bytes: int) -> list[Part]:
        if self.size <= target_bytes:
            return [self]
        sizes = (size for sizes in self._row_sizes() for size in sizes.tolist())
        return [
            replace(self, start=self.start + a, stop=self.start + b, size=size, documents=b - a)
            for a, b, size in gather(sizes, target_bytes)
        ]

    def _read(self) -> Iterator[Item]:
        return from_arrow(self.name, self._tables(), self._paths(), self.start)

    def __getstate__(self) -> dict[str, Any]:
        """A dataset on disk travels as its file names. Of one in memory, send only this range."""
        is_reordered = self.dataset._indices is not None  # noqa: SLF001
        if (self.dataset.cache_files and not is_reordered) or not self.documents:
            return self.__dict__
        # Joining copies the rows out of the buffers that they share with the whole.
        table = pa.concat_tables(self._tables())
        table = pa.table({n: pa.concat_arrays(table[n].chunks) for n in table.column_names})
        dataset = type(self.dataset)(table, fingerprint=self.identity).with_format("arrow")
        return {**self.__dict__, "dataset": dataset, "first_row": self.start}


@dataclass(frozen=True, kw_only=True)
class StreamPart(Part):
    """Texts, chats or records from any iterable."""

    objects: Iterable[Any]

    @property
    def one_shot(self) -> bool:
        return True

    def _read(self) -> Iterator[Item]:
        if isinstance(self.objects, list | tuple) and self.options.group_by is None:
            return self._read_list(self.objects)
        return from_objects(self.name, enumerate(self.objects), self.options, by_row(self.name))

    def _read_list(self, objects: Sequence[Any]) -> Iterator[Item]:
        """Arrow converts plain texts at once. From the first thing that it refuses, go by row."""
        for start in range(0, len(objects), ROWS_AT_ONCE):
            try:
                texts = pa.array(objects[start : start + ROWS_AT_ONCE], pa.large_string())
            except (pa.ArrowException, UnicodeError):
                rest = islice(enumerate(objects), start, None)
                yield from from_objects(self.name, rest, self.options, by_row(self.name))
                return
            yield from bounded(texts, None)


@dataclass(frozen=True, kw_only=True)
class TablePart(Part):
    """Arrow tables of one schema, read where they lie."""

    schema: pa.Schema
    tables: Iterable[pa.Table | pa.RecordBatch]

    @property
    def one_shot(self) -> bool:
        return True

    def _read(self) -> Iterator[Item]:
        paths = find_columns(self.name, self.options, schema_paths(self.schema))
        return from_arrow(self.name, self.tables, paths, 0)
