"""Rows of a `datasets.Dataset`. The range counts rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import by_row
from hfplug.corpus.read.in_memory import ROWS_AT_ONCE, advancing
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part, gather
from hfplug.corpus.read.records import Item, from_objects
from hfplug.corpus.read.sizes import STRINGS, offsets_of
from hfplug.corpus.read.typed import find_columns, from_arrow, stored_column


def dataset_part(name: str, dataset: Any, options: ReadOptions) -> Part:
    identity = dataset._fingerprint  # noqa: SLF001 (documented, in spite of its name)
    common: dict[str, Any] = {
        "name": name,
        "options": options,
        "documents": len(dataset),
        "stop": len(dataset),
        "dataset": dataset.with_format("arrow"),
    }
    part = DatasetPart(identity=identity, **common)
    if dataset.format["type"] == "custom":
        transform = _Format(dataset.format)
        part = TransformedPart(identity=f"{identity}:transformed", transform=transform, **common)
    return replace(part, size=sum(int(sizes.sum()) for sizes in part.row_sizes()))


@dataclass(frozen=True, kw_only=True)
class DatasetPart(Part):
    dataset: Any  # in Arrow format
    first_row: int = 0  # the number of the dataset's row 0 in the source

    @property
    def local_paths(self) -> tuple[str, ...]:
        return tuple(file["filename"] for file in self.dataset.cache_files)

    def _column_names(self) -> list[str]:
        columns = find_columns(self.dataset.features.arrow_schema, self.wanted)
        return list(dict.fromkeys(path[0] for path in columns.paths))

    def _slices(self, dataset: Any) -> Iterator[Any]:
        stop = len(dataset) if self.stop is None else self.stop - self.first_row
        for at in range(self.start - self.first_row, stop, ROWS_AT_ONCE):
            yield dataset[at : min(at + ROWS_AT_ONCE, stop)]

    def _tables(self) -> Iterator[pa.Table]:
        return self._slices(self.dataset.with_format("arrow", columns=self._column_names()))

    def row_sizes(self) -> Iterator[Any]:
        path = find_columns(self.dataset.features.arrow_schema, self.wanted).text
        for table in self._tables():
            column = stored_column(table, path)
            if column.type in STRINGS:
                yield np.diff(offsets_of(column))
            else:
                yield np.full(len(column), column.nbytes // len(column))

    def split(self, target_bytes: int) -> list[Part]:
        if self.size <= target_bytes:
            return [self]
        sizes = (size for sizes in self.row_sizes() for size in sizes.tolist())
        return [
            replace(self, start=self.start + a, stop=self.start + b, size=size, documents=b - a)
            for a, b, size in gather(sizes, target_bytes)
        ]

    def _read(self, advance: Advance) -> Iterator[Item]:
        columns = find_columns(self.dataset.features.arrow_schema, self.wanted)
        return from_arrow(self._tables(), self.wanted, columns, self.start, advance)

    def __getstate__(self) -> dict[str, Any]:
        """A dataset on disk travels as its file names. Of one in memory, send only this range."""
        is_reordered = self.dataset._indices is not None  # noqa: SLF001
        if (self.dataset.cache_files and not is_reordered) or not self.documents:
            return self.__dict__
        # Joining copies the rows out of the buffers that they share with the whole.
        table = pa.concat_tables(self._tables())
        table = pa.table({n: pa.concat_arrays(table[n].chunks) for n in table.column_names})
        info = self.dataset.info.copy()
        info.features = type(info.features)({n: info.features[n] for n in table.column_names})
        dataset = type(self.dataset)(table, info, fingerprint=self.identity).with_format("arrow")
        return {**self.__dict__, "dataset": dataset, "first_row": self.start}


@dataclass
class _Format:
    """A dataset's format. It travels by dill, since its transform is often a lambda."""

    settings: dict[str, Any]

    def __getstate__(self) -> bytes:
        return bytes(import_module("dill").dumps(self.settings, recurse=True))

    def __setstate__(self, state: bytes) -> None:
        self.settings = import_module("dill").loads(state)


@dataclass(frozen=True, kw_only=True)
class TransformedPart(DatasetPart):
    """The rows that `with_transform` gives. It may read any column, and make the wanted ones."""

    transform: _Format

    def _column_names(self) -> list[str]:
        return list(self.dataset.column_names)

    def row_sizes(self) -> Iterator[Any]:
        return (np.full(len(table), table.nbytes // len(table)) for table in self._tables())

    def _read(self, advance: Advance) -> Iterator[Item]:
        rows = enumerate(self._rows(), self.start)
        items = from_objects(rows, self.wanted, by_row(self.name), self.options.skip_bad)
        return advancing(items, advance)

    def _rows(self) -> Iterator[dict[str, Any]]:
        given = self.transform.settings
        dataset = self.dataset.with_transform(
            given["format_kwargs"]["transform"], given["columns"], given["output_all_columns"]
        )
        for batch in self._slices(dataset):
            names = [name for name in batch if self.wanted.could_be_in(name)]
            blank = dict.fromkeys(batch)  # so that an error can list all the columns
            for cells in zip(*(batch[name] for name in names or blank), strict=True):
                yield blank | dict(zip(names, cells, strict=False))
