"""`pack` for an `IterableDataset`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import IterableDataset

from hfplug.packing.buffered import pack_tables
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
    """Only lists can be packed, so other columns keep no more than their names."""
    if isinstance(batch, pa.Table):
        return batch
    return pa.table(
        {
            name: pa.array(rows) if _may_be_packed(rows) else pa.nulls(len(rows))
            for name, rows in batch.items()
        }
    )


def _may_be_packed(rows: list[Any]) -> bool:
    lists = (row for row in rows if isinstance(row, list | tuple | np.ndarray))
    first = next(lists, None)
    return first is not None and not (len(first) and isinstance(first[0], dict))
