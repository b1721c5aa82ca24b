"""Recognise a Python object that holds documents."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from hfplug.corpus.read.hf_datasets import dataset_part
from hfplug.corpus.read.in_memory import ROWS_AT_ONCE, StreamPart, TablePart
from hfplug.corpus.read.listing import choose_splits
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part


def _is(source: Any, library: str, *classes: str) -> bool:
    """Nothing is imported: if a library is not loaded, no object can be one of its own."""
    module = sys.modules.get(library)
    return module is not None and isinstance(source, tuple(getattr(module, c) for c in classes))


def object_parts(name: str, source: Any, options: ReadOptions) -> list[Part]:
    if _is(source, "datasets", "DatasetDict", "IterableDatasetDict"):
        splits = choose_splits(name, list(map(str, source)), options)
        return [part for split in splits for part in object_parts(split, source[split], options)]
    return [_part(name, source, options)]


def _part(name: str, source: Any, options: ReadOptions) -> Part:
    tables = partial(TablePart, name=name, options=options)
    if _is(source, "datasets", "Dataset"):
        return dataset_part(name, source, options)
    if _is(source, "datasets", "IterableDataset"):
        if source.features is None:
            return StreamPart(name=name, options=options, objects=source.with_format(None))
        batches = source.with_format("arrow").iter(ROWS_AT_ONCE)
        return tables(schema=source.features.arrow_schema, scan=lambda _: batches)
    if _is(source, "polars", "LazyFrame"):
        schema = source.clear().collect().to_arrow().schema
        return tables(schema=schema, scan=partial(_scan_frame, source))
    if _is(source, "pyarrow.dataset", "Dataset"):
        files = tuple(path for path in getattr(source, "files", ()) if os.path.isfile(path))
        return tables(schema=source.schema, scan=partial(_scan_dataset, source), files=files)
    if _is(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    if isinstance(source, pa.RecordBatchReader):
        return tables(schema=source.schema, scan=lambda _: source)
    is_series = hasattr(source, "isna") and not hasattr(source, "columns")  # its NaN is a null
    if is_series or isinstance(source, pa.Array | pa.ChunkedArray):
        source = {options.column: source}
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        table = pa.table(source)
        return tables(schema=table.schema, scan=lambda _: table.to_batches())
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"A source is a path, a dataset or an iterable of texts, not {type(source).__name__}."
        )
    return StreamPart(name="texts", options=options, objects=source)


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
