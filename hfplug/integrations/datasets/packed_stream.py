"""`pack` for an `IterableDataset`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from datasets import IterableDataset

from hfplug.packing.buffered import pack_tables
from hfplug.packing.columns import IDS
from hfplug.packing.options import PackOptions

_READ_ROWS = 250


def pack_stream(stream: IterableDataset, options: PackOptions, quiet: bool) -> IterableDataset:
    try:
        from hfplug.integrations.datasets.stream_internals import DerivedTables
    except ImportError:  # the same rows, more slowly and as one shard
        return IterableDataset.from_generator(partial(_rows, stream, options, quiet))
    tables = DerivedTables(stream, partial(_tables, options=options, quiet=quiet))
    return IterableDataset(tables, split=stream.split)


def _rows(stream: IterableDataset, options: PackOptions, quiet: bool) -> Iterator[Any]:
    for table in _tables(stream, options, quiet):
        for block in table.to_batches(1):
            yield from block.to_pylist()


def _tables(stream: IterableDataset, options: PackOptions, quiet: bool) -> Iterator[pa.Table]:
    # Without features, `datasets` gives each row an Arrow type of its own, and an empty one fails.
    source = stream.with_format("arrow" if stream.features else None)
    source.set_epoch(stream.epoch)
    return pack_tables(map(_as_table, source.iter(_READ_ROWS)), options, quiet)


def _as_table(batch: Any) -> pa.Table:
    """A column that cannot be packed keeps only its lengths, as Arrow may refuse its values."""
    if isinstance(batch, pa.Table):
        return batch
    columns = {name: list(map(_as_list, rows)) for name, rows in batch.items()}
    lengths = {
        name: [None if row is None else len(row) for row in rows] for name, rows in columns.items()
    }
    for name, own in lengths.items():
        if own != lengths.get(IDS):
            columns[name] = [None if length is None else [None] * length for length in own]
    return pa.table(columns)


def _as_list(value: Any) -> Any:
    if getattr(value, "ndim", 0):  # an array or a tensor
        return value.tolist()
    return value if isinstance(value, list | tuple) else None
