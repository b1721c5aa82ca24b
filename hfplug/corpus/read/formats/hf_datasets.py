"""Rows of a `datasets.Dataset`. The range counts rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import STRINGS, offsets_of, stored_column
from hfplug.corpus.read.batch import Item, batches_of_tables
from hfplug.corpus.read.columns import Columns
from hfplug.corpus.read.formats.python_records import ROWS_AT_ONCE, read_objects
from hfplug.corpus.read.part import Format, Part, gather
from hfplug.corpus.read.storage.files import Source


@dataclass
class _Transform:
    """The settings of `with_transform`. They travel by dill, as a transform is often a lambda."""

    settings: dict[str, Any]

    def __getstate__(self) -> bytes:
        return bytes(import_module("dill").dumps(self.settings, recurse=True))

    def __setstate__(self, state: bytes) -> None:
        self.settings = import_module("dill").loads(state)


@dataclass(frozen=True)
class DatasetSource(Source):
    dataset: Any  # in Arrow format
    fingerprint: str
    transform: _Transform | None  # it may read any column, and make the wanted ones
    first_row: int = 0  # the number of the dataset's row 0 in the source

    is_stream = False

    @classmethod
    def of(cls, name: str, dataset: Any) -> "DatasetSource":
        fingerprint = dataset._fingerprint  # noqa: SLF001 (documented, in spite of its name)
        transform = _Transform(dataset.format) if dataset.format["type"] == "custom" else None
        return cls(name, dataset.with_format("arrow"), fingerprint, transform)

    @property
    def identity(self) -> str:
        return self.fingerprint + (":transformed" if self.transform else "")

    @property
    def local_paths(self) -> tuple[str, ...]:
        return tuple(file["filename"] for file in self.dataset.cache_files)

    def to_send(self, part: Part) -> Source:
        """A dataset on disk travels as its file names. Of one in memory, send only this range."""
        is_reordered = self.dataset._indices is not None  # noqa: SLF001
        if (self.dataset.cache_files and not is_reordered) or not part.documents:
            return self
        # Joining copies the rows out of the buffers that they share with the whole.
        table = pa.concat_tables(self.tables(part))
        table = pa.table({n: pa.concat_arrays(table[n].chunks) for n in table.column_names})
        info = self.dataset.info.copy()
        info.features = type(info.features)({n: info.features[n] for n in table.column_names})
        dataset = type(self.dataset)(table, info, fingerprint=self.fingerprint)
        return replace(self, dataset=dataset.with_format("arrow"), first_row=part.start)

    def columns(self, part: Part) -> Columns:
        return part.projection.find_in_schema(self.dataset.features.arrow_schema)

    def tables(self, part: Part) -> Iterator[pa.Table]:
        names = self.dataset.column_names if self.transform else self.columns(part).names
        return self._slices(part, self.dataset.with_format("arrow", columns=names))

    def row_sizes(self, part: Part) -> Iterator[Any]:
        paths = [] if self.transform else self.columns(part).documents
        for table in self.tables(part):
            columns = [stored_column(table, path)[0] for path in paths]
            yield sum(map(_row_sizes, columns or [table]))

    def transformed_rows(self, part: Part) -> Iterator[dict[str, Any]]:
        assert self.transform
        given = self.transform.settings
        dataset = self.dataset.with_transform(
            given["format_kwargs"]["transform"], given["columns"], given["output_all_columns"]
        )
        for batch in self._slices(part, dataset):
            names, blank = part.projection.relevant(batch), dict.fromkeys(batch)
            for cells in zip(*(batch[name] for name in names or blank), strict=True):
                yield blank | dict(zip(names, cells, strict=False))

    def _slices(self, part: Part, dataset: Any) -> Iterator[Any]:
        stop = len(dataset) if part.stop is None else part.stop - self.first_row
        for at in range(part.start - self.first_row, stop, ROWS_AT_ONCE):
            yield dataset[at : min(at + ROWS_AT_ONCE, stop)]


def _row_sizes(values: pa.Array | pa.Table) -> Any:
    if isinstance(values, pa.Array) and values.type in STRINGS:
        return np.diff(offsets_of(values))
    return np.full(len(values), values.nbytes // len(values))


def split(part: Part, target_bytes: int) -> list[Part]:
    source = part.source
    assert isinstance(source, DatasetSource)
    if part.stop is None:
        size, rows = sum(int(sizes.sum()) for sizes in source.row_sizes(part)), len(source.dataset)
        part = replace(part, size=size, documents=rows, stop=rows)
    if part.size <= target_bytes:
        return [part]
    sizes = (size for sizes in source.row_sizes(part) for size in sizes.tolist())
    return [
        replace(part, start=part.start + a, stop=part.start + b, size=size, documents=b - a)
        for a, b, size in gather(sizes, target_bytes)
    ]


def read(part: Part, advance: Advance) -> Iterator[Item]:
    source = part.source
    assert isinstance(source, DatasetSource)
    if source.transform:
        return read_objects(part, source.transformed_rows(part), part.start, advance)
    tables, columns = source.tables(part), source.columns(part)
    return batches_of_tables(tables, columns, source.name, part.start, advance)


DATASET = Format(read, split)
