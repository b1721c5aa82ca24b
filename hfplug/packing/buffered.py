"""Pack a stream of tables through a bounded buffer."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from hfplug.packing.columns import TokenColumns
from hfplug.packing.options import PackOptions
from hfplug.packing.placement import place
from hfplug.packing.summary import PackSummary

# A stream's saved state counts blocks, and these decide the blocks.
BUFFER_ROWS = 10_000
BUFFER_BYTES = 128 << 20


def buffers(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join tables until there are enough to fit well. None is read ahead."""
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


class BufferedPacker:
    """Each buffer's last block, which is its emptiest, is packed again with the next buffer.

    `held` and `rows_read` are all that a packer needs to go on where another stopped.
    """

    def __init__(
        self, summary: PackSummary, names: Sequence[str], held: pa.Table, rows_read: int
    ) -> None:
        self._summary, self._names = summary, names
        self._options: PackOptions = summary.options
        self.held, self.rows_read = held, rows_read

    def add(self, table: pa.Table) -> None:
        columns = TokenColumns(table, names=self._names, first_row=self.rows_read)
        kept = columns.kept_lengths(self._options, int(TokenColumns(self.held).lengths.sum()))
        had_lost = self._summary.lost_ids
        self._summary.add(columns.lengths, kept)
        if not had_lost:  # a stream may never end, so the first loss is told at once
            self._summary.warn_of_loss()
        rows = columns.first_values(kept)
        self.held = _joined([self.held, rows]) if len(self.held) else rows
        self.rows_read += len(table)

    def take(self, is_last: bool = False) -> pa.Table:
        """The blocks of the held rows. The last block stays, unless no more rows will come."""
        columns = TokenColumns(self.held)
        placement = place(columns.lengths, self._options)
        ready = len(placement) if is_last else max(len(placement) - 1, 0)
        self.held = columns.sequences(placement.blocks(ready, len(placement)))
        return columns.blocks(placement.blocks(0, ready), self._options.return_position_ids)


def _joined(tables: list[pa.Table]) -> pa.Table:
    # A stream with no features has its types inferred anew for each table.
    return pa.concat_tables(tables, promote_options="permissive")
