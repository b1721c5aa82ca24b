"""An Arrow stream in memory whose later batches each lie in a buffer of their own.

Arrow's stream grows by copying itself into a buffer of twice the size, so it writes to two or three
times the memory that it needs. Here the stream ends early, with a mark that names the rest.
"""

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa

# To a reader that does not know the mark, it starts a message of a negative length. That is an
# error, and so no rows can go missing unseen.
_MARK_START = b"\xff" * 8
_MARK_SIZE = 24


class SplitStream:
    """Takes the place of the `pa.ipc` writer of `sink`. It must live until the stream is read."""

    def __init__(self, sink: Any, schema: Any) -> None:
        self.batches: list[Any] = []
        self._sink = sink
        self._schema = schema

    def write_table(self, table: Any, max_chunksize: int | None = None) -> None:
        for batch in table.to_batches(max_chunksize):
            # A copy, or the result would hold on to the input's memory and files.
            self.batches.append(pa.ipc.read_record_batch(batch.serialize(), self._schema))

    def close(self) -> None:
        mark = _MARK_START + os.urandom(_MARK_SIZE - len(_MARK_START))
        _closed[mark] = self
        self._sink.write(mark)


_closed: WeakValueDictionary[bytes, SplitStream] = WeakValueDictionary()


def read_whole(read: Callable[[Any], Any], buffer: Any) -> Any:
    """The table that `read` gives for an ordinary stream, and for a split one all its rows."""
    rest = _closed.get(bytes(memoryview(buffer)[-_MARK_SIZE:])) if _closed else None
    if rest is None:
        return read(buffer)
    start = read(buffer[:-_MARK_SIZE])
    return pa.Table.from_batches([*start.to_batches(), *rest.batches], start.schema)
