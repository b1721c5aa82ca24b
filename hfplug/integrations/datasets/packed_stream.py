"""`pack` for an `IterableDataset`."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa
from datasets import DatasetInfo, Features, IterableDataset

from hfplug.integrations.datasets.source_internals import SourceReader, as_json
from hfplug.integrations.datasets.stream_internals import DerivedIterable, gives_arrow
from hfplug.packing.buffered import BufferedPacker, buffers
from hfplug.packing.columns import IDS, NO_ROWS, TokenColumns
from hfplug.packing.options import PackOptions
from hfplug.packing.placement import place
from hfplug.packing.summary import PackSummary
from hfplug.pickling import reduced
from hfplug.postprocess.lists import Column

_READ_ROWS = 250


def pack_stream(stream: IterableDataset, options: PackOptions, quiet: bool) -> IterableDataset:
    blocks = packed_blocks(stream, options, quiet)
    return IterableDataset(blocks, DatasetInfo(features=blocks.row_features), stream.split)


def packed_blocks(stream: IterableDataset, options: PackOptions, quiet: bool) -> "PackedBlocks":
    """The first rows are read at once, to tell which columns run beside the ids."""
    table, columns, rows = NO_ROWS, TokenColumns(NO_ROWS), 0
    for table in map(_as_table, _reader(stream)):
        columns = TokenColumns(table, first_row=rows)
        if columns.lengths.any():
            break
        rows += len(table)
    schema = columns.blocks(place(columns.lengths[:0], options), options.return_position_ids).schema
    types = {
        field.name: pa.list_(pa.int64()) if field.type == pa.list_(pa.null()) else field.type
        for field in schema
    }
    left_out = [name for name in table.column_names if name not in columns.names]
    features = Features.from_arrow_schema(pa.schema(types))
    return PackedBlocks(stream, features, asdict(options), columns.names, left_out, quiet)


class PackedBlocks(DerivedIterable):
    """A checkpoint is the source's state between two buffers, and the rows held at that time."""

    def __init__(
        self,
        source: IterableDataset,
        features: Features,
        options: dict[str, Any],
        names: list[str],
        left_out: list[str],
        quiet: bool,
    ) -> None:
        self._options = PackOptions(**options)
        self._names, self._left_out, self._quiet = names, left_out, quiet
        settings = f"block_size={options['block_size']} and strategy={options['strategy']!r}"
        super().__init__(source, features, settings)

    def __reduce__(self) -> tuple[Any, ...]:
        settings = asdict(self._options), self._names, self._left_out, self._quiet
        made = reduced(PackedBlocks, self.source, self.row_features, *settings)
        return *made, {"hides_features": self.hides_features}

    def tables(self, checkpoint: str | None) -> Iterator[tuple[pa.Table, str]]:
        saved = json.loads(checkpoint or "{}")
        as_lists = saved.get("as_lists", False)
        source = _reader(self.source, saved.get("source"), as_lists)
        summary = PackSummary(self._options, self._quiet, tuple(self._left_out))
        held = _decoded(saved["held"]) if "held" in saved else NO_ROWS
        packer = BufferedPacker(summary, self._names, held, saved.get("rows_read", 0))
        schema, count = self.row_features.arrow_schema, 0

        def step(blocks: pa.Table) -> tuple[pa.Table, str]:
            nonlocal count
            count += len(blocks)
            state = {"source": source.state(), "rows_read": packer.rows_read, "as_lists": as_lists}
            return _cast(blocks, schema), as_json(state | {"held": _encoded(packer.held)})

        for buffer in buffers(map(_as_table, source)):
            packer.add(buffer)
            yield step(packer.take())
        yield step(packer.take(is_last=True))
        summary.report(count)


def _reader(stream: IterableDataset, state: Any = None, as_lists: bool = False) -> SourceReader:
    # Without features, `datasets` gives each Python row an Arrow type of its own.
    in_arrow = stream.features or (gives_arrow(stream) and not as_lists)
    return SourceReader(stream, bool(in_arrow), _READ_ROWS, state)


def _cast(blocks: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return blocks.cast(schema) if len(blocks) else schema.empty_table()
    except pa.ArrowException as error:
        raise ValueError(
            f"A later row of this stream has other types than the first ({error}). State them, as "
            "features= in the last map."
        ) from None


def _encoded(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return b64encode(sink.getvalue()).decode()


def _decoded(text: str) -> pa.Table:
    return pa.ipc.open_stream(b64decode(text)).read_all()


def _as_table(batch: Any) -> pa.Table:
    """A column that cannot be packed keeps only its lengths, as Arrow may refuse its values."""
    if isinstance(batch, pa.Table):
        return batch
    columns: dict[str, Any] = {name: Column(map(_as_list, rows)) for name, rows in batch.items()}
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
