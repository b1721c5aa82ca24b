"""Pack a stream of tables through a bounded buffer."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from hfplug.packing.columns import TokenColumns
from hfplug.packing.options import PackOptions
from hfplug.packing.placement import place
from hfplug.packing.summary import PackSummary

BUFFER_ROWS = 10_000
BUFFER_BYTES = 128 << 20


def pack_tables(
    tables: Iterable[pa.Table], options: PackOptions, quiet: bool
) -> Iterator[pa.Table]:
    """Each buffer's last block, which is its emptiest, is packed again with the next buffer."""
    summary, blocks = PackSummary(options, quiet), 0
    names: list[str] | None = None
    carried: list[pa.Table] = []
    for table in _buffers(tables):
        columns = TokenColumns(table, names=names, first_row=summary.rows)
        if names is None:
            names = columns.names
            summary.left_out = tuple(name for name in table.column_names if name not in names)
        kept = columns.kept_lengths(options, summary.ids)
        had_lost = summary.lost_ids
        summary.add(columns.lengths, kept)
        if not had_lost:  # a stream may never end, so the first loss is told at once
            summary.warn_of_loss()
        columns = TokenColumns(_joined([*carried, columns.unpadded()]))
        held = columns.lengths[: len(columns.lengths) - len(kept)]
        placement = place(np.append(held, kept), options)
        if not len(placement):
            continue
        last = placement.blocks(len(placement) - 1, len(placement))
        carried = [columns.sequences(last)]
        if len(placement) > 1:
            blocks += len(placement) - 1
            yield columns.blocks(
                placement.blocks(0, len(placement) - 1), options.return_position_ids
            )
    if carried:
        columns = TokenColumns(carried[0])
        yield columns.blocks(place(columns.lengths, options), options.return_position_ids)
    summary.report(blocks + len(carried))


def _buffers(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        held.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= BUFFER_ROWS or size >= BUFFER_BYTES:
            yield _joined(held)
            held, rows, size = [], 0, 0
    if held:
        yield _joined(held)


def _joined(tables: list[pa.Table]) -> pa.Table:
    # A stream with no features has its types inferred anew for each table.
    return pa.concat_tables(tables, promote_options="permissive")
