"""Python objects that hold documents. All but a `Dataset` are read once, by this process."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.batch import Item, batches_of_tables
from hfplug.corpus.read.formats.hf_datasets import DATASET, DatasetSource
from hfplug.corpus.read.formats.python_records import ROWS_AT_ONCE, read_objects
from hfplug.corpus.read.part import Format, Part
from hfplug.corpus.read.storage.files import Source


@dataclass(frozen=True)
class Iterated(Source):
    """Texts, chats or records from any iterable."""

    objects: Iterable[Any]


@dataclass(frozen=True)
class Tables(Source):
    """Arrow tables of one schema. `scan` gives them, with at least the columns that it is told."""

    schema: pa.Schema
    scan: Callable[[list[str]], Iterable[pa.Table | pa.RecordBatch]]
    files: tuple[str, ...] = ()

    @property
    def local_paths(self) -> tuple[str, ...]:
        return self.files


def is_instance(source: Any, library: str, *classes: str) -> bool:
    """Nothing is imported: if a library is not loaded, no object can be one of its own."""
    module = sys.modules.get(library)
    return module is not None and isinstance(source, tuple(getattr(module, c) for c in classes))


def recognize(name: str, source: Any, column: str) -> tuple[Source, Format]:
    if is_instance(source, "datasets", "Dataset"):
        return DatasetSource.of(name, source), DATASET
    if tables := _as_tables(name, source, column):
        return tables, Format(_read_tables)
    if is_instance(source, "datasets", "IterableDataset"):
        return Iterated(name, source.with_format(None)), Format(_read_iterable)
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"A source is a path, a dataset or an iterable of texts, not {type(source).__name__}."
        )
    return Iterated("texts", source), Format(_read_iterable)


def _read_iterable(part: Part, advance: Advance) -> Iterator[Item]:
    assert isinstance(part.source, Iterated)
    objects, row = part.source.objects, 0
    if isinstance(objects, list | tuple) and not part.projection.others:
        # Arrow converts plain texts at once. From the first thing that it refuses, go by row.
        columns = part.projection.only_documents("a list of documents")
        while row < len(objects):
            try:
                texts = pa.array(objects[row : row + ROWS_AT_ONCE], pa.large_string())
            except (pa.ArrowException, UnicodeError):
                break
            table = pa.record_batch([texts], columns.names)
            yield from batches_of_tables([table], columns, part.source.name, row, advance)
            row += len(texts)
    yield from read_objects(part, islice(objects, row, None), row, advance)


def _read_tables(part: Part, advance: Advance) -> Iterator[Item]:
    assert isinstance(part.source, Tables)
    columns = part.projection.find_in_schema(part.source.schema)
    return batches_of_tables(part.source.scan(columns.names), columns, part.source.name, 0, advance)


def _as_tables(name: str, source: Any, column: str) -> Tables | None:
    if is_instance(source, "datasets", "IterableDataset"):
        if source.features is None:
            return None
        batches = source.with_format("arrow").iter(ROWS_AT_ONCE)
        return Tables(name, source.features.arrow_schema, lambda _: batches)
    if is_instance(source, "polars", "LazyFrame"):
        schema = source.clear().collect().to_arrow().schema
        return Tables(name, schema, partial(_scan_frame, source))
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        files = tuple(path for path in getattr(source, "files", ()) if os.path.isfile(path))
        return Tables(name, source.schema, partial(_scan_dataset, source), files)
    if is_instance(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    if isinstance(source, pa.RecordBatchReader):
        return Tables(name, source.schema, lambda _: source)
    is_series = hasattr(source, "isna") and not hasattr(source, "columns")  # its NaN is a null
    if is_series or isinstance(source, pa.Array | pa.ChunkedArray):
        source = {column: source}
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        table = pa.table(source)
        return Tables(name, table.schema, lambda _: table.to_batches())
    return None


def _scan_frame(frame: Any, names: list[str]) -> Iterator[pa.Table]:
    for batch in frame.select(names).collect_batches(chunk_size=ROWS_AT_ONCE):
        yield batch.to_arrow()


def _scan_dataset(dataset: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    """One row group or file at a time, since a scan decodes all that it can ahead of its reader."""
    try:
        fragments = dataset.get_fragments()
    except ValueError:  # it has a filter, which only a scan of the whole applies
        least = {"batch_readahead": 0, "fragment_readahead": 1, "use_threads": False}
        yield from dataset.to_batches(columns=names, batch_size=ROWS_AT_ONCE, **least)
        return
    for fragment in fragments:
        is_parquet = hasattr(fragment, "split_by_row_group")
        for piece in fragment.split_by_row_group() if is_parquet else [fragment]:
            yield from piece.to_batches(dataset.schema, columns=names, use_threads=False)
