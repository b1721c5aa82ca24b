"""What a format reads: records as they are stored, a few MB at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import row_sizes, stored_column
from hfplug.corpus.read.columns import Columns
from hfplug.corpus.read.faults import Fault, Places

BATCH_BYTES = 1 << 21
BATCH_ROWS = 1 << 15


class Batch(NamedTuple):
    """Records in Arrow. Those that have no schema, as in JSON, stay a list of Python values."""

    records: pa.Table | pa.RecordBatch | list[Any]
    places: Places
    columns: Columns | None = None  # if the format has had to find them
    unfinished: bool = False  # it is a piece of one long text, which the next batch continues


Item = Batch | Fault


def batches_of_tables(
    tables: Iterable[Any], columns: Columns, name: str, row: int, advance: Advance
) -> Iterator[Batch]:
    """Cut tables or record batches of any size, whose first row is number `row`."""
    for table in tables:
        table = table.select(columns.names)
        table = table.combine_chunks() if isinstance(table, pa.Table) else table
        sizes = sum(row_sizes(stored_column(table, path)[0]) for path in columns.documents)
        for start, stop, size in _slices(sizes):
            places = Places(name, numbers=range(row + start, row + stop))
            yield Batch(table.slice(start, stop - start), places, columns)
            advance(size)
        row += len(table)


def _slices(sizes: Any) -> Iterator[tuple[int, int, int]]:
    """The start, stop and size of each run of up to twice `BATCH_BYTES`."""
    start = 0
    while start < len(sizes):
        window = sizes[start : start + BATCH_ROWS]
        if window.sum() > 2 * BATCH_BYTES:
            window = window[: max(1, np.searchsorted(window.cumsum(), 2 * BATCH_BYTES, "right"))]
        yield start, start + len(window), int(window.sum())
        start += len(window)


def batches_of_records(records: Iterable[tuple[int, Any, int]], places: Places) -> Iterator[Item]:
    """Gather records, each given with its line or row and its size. A record may be a `Fault`."""
    numbers: list[int] = []
    held: list[Any] = []
    total = 0

    def flush() -> list[Batch]:
        nonlocal numbers, held, total
        batches = [Batch(held, places.at(numbers))] if held else []
        numbers, held, total = [], [], 0
        return batches

    try:
        for number, record, size in records:
            if type(record) is Fault:
                yield from flush()
                yield places.at([number]).locate(record)
                continue
            numbers.append(number)
            held.append(record)
            total += size
            if total >= BATCH_BYTES or len(held) >= BATCH_ROWS:
                yield from flush()
    except Exception:
        yield from flush()  # the records before the damage count
        raise
    yield from flush()
