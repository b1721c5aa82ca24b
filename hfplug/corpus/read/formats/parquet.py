"""Parquet files, in batches that are bounded by bytes.

No metadata tells how long a row is: long rows may stand together, and a repeated one is stored
once. So a few rows are read at a time, fewer when they prove long, and joined into batches.
Only a row group that is small, and stores each row in full, is safe to read in large steps.
"""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.arrays import ColumnPath
from hfplug.corpus.read.batch import BATCH_BYTES, BATCH_ROWS, Item, batches_of_tables
from hfplug.corpus.read.columns import nested_fields
from hfplug.corpus.read.formats.columnar import open_columnar, split_chunks
from hfplug.corpus.read.formats.parquet_internals import batch_size_setter
from hfplug.corpus.read.part import Format, Part

_MOST_ROWS_AT_ONCE = 256
_CATEGORICAL_ROWS_AT_ONCE = 4096
_SMALL_GROUP = 16 << 20
_IN_FULL = {"PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "RLE", "BIT_PACKED"}  # the last two mark nulls
_LOCAL_BUFFER, _REMOTE_BUFFER = 1 << 15, 8 << 20  # a page that is larger is not copied twice
# Before version 19, a buffered read can fail or crash on a sound file (Arrow's issue 43949).
_CAN_BUFFER = int(pa.__version__.partition(".")[0]) >= 19


def _measure(part: Part) -> list[tuple[int, int]]:
    with open_columnar(part) as stream:
        file = pq.ParquetFile(stream)
        schema = file.schema_arrow
        leaves = _leaves(file, _dotted(schema, part.projection.find_in_schema(schema).documents))
        return [
            (group.num_rows, sum(group.column(i).total_uncompressed_size for i in leaves))
            for group in map(file.metadata.row_group, range(file.num_row_groups))
        ]


def read(part: Part, advance: Advance) -> Iterator[Item]:
    with open_columnar(part) as stream:
        # A buffered read holds one page at a time, and not a whole row group.
        buffer = _REMOTE_BUFFER if part.file.is_remote else _LOCAL_BUFFER
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=buffer if _CAN_BUFFER else 0)
        schema = file.schema_arrow
        columns = part.projection.find_in_schema(schema)
        names = _dotted(schema, columns.paths)
        groups = list(range(file.num_row_groups)[part.start : part.stop])
        if pa.types.is_dictionary(schema.field(columns.main[0]).type):
            # These stay encoded, and each read would copy the whole dictionary.
            tables = file.iter_batches(_CATEGORICAL_ROWS_AT_ONCE, groups, names, False)
        else:
            tables = _tables(file, groups, names)
        yield from batches_of_tables(tables, columns, part.file.name, part.first_row, advance)


PARQUET = Format(read, partial(split_chunks, _measure))


def _dotted(schema: pa.Schema, paths: list[ColumnPath]) -> list[str]:
    """Parquet's names for the paths. One that leads into a JSON column names all of that."""
    stored = [path for path, _ in nested_fields(schema)]
    longest = (max((s for s in stored if s == path[: len(s)]), key=len) for path in paths)
    return list(dict.fromkeys(map(".".join, longest)))


def _tables(file: pq.ParquetFile, groups: list[int], names: list[str]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    try:
        for batch, added in _steps(file, groups, names):
            # Joining is a copy, which a large step can do without.
            is_large = added >= BATCH_BYTES // 4
            if held and (is_large or size >= BATCH_BYTES or rows + batch.num_rows > BATCH_ROWS):
                yield pa.Table.from_batches(held)
                held, rows, size = [], 0, 0
            held.append(batch)
            rows, size = rows + batch.num_rows, size + (BATCH_BYTES if is_large else added)
    except (OSError, pa.ArrowException):
        yield from [pa.Table.from_batches(held)] if held else []  # what precedes the damage
        raise
    if held:
        yield pa.Table.from_batches(held)


def _steps(
    file: pq.ParquetFile, groups: list[int], names: list[str]
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """What each read gives, with its bytes."""
    leaves, set_step = _leaves(file, names), batch_size_setter(file)
    step = 1 if set_step else _MOST_ROWS_AT_ONCE
    for group in groups:
        chunks = list(map(file.metadata.row_group(group).column, leaves))
        is_small = sum(chunk.total_uncompressed_size for chunk in chunks) <= _SMALL_GROUP
        is_safe = is_small and all(_IN_FULL.issuperset(chunk.encodings) for chunk in chunks)
        most = BATCH_ROWS if is_safe else _MOST_ROWS_AT_ONCE
        for batch in file.iter_batches(step := min(step, most), [group], names, use_threads=False):
            size = batch.get_total_buffer_size()
            fitting = min(batch.num_rows * BATCH_BYTES // (size + 1), most) or 1
            if set_step and fitting != step:
                set_step(step := fitting)
            yield batch, size


def _leaves(file: pq.ParquetFile, names: list[str]) -> list[int]:
    """The stored columns that make up those with these dotted names."""
    prefixes = tuple(f"{name}." for name in names)
    return [i for i, leaf in enumerate(file.schema) if f"{leaf.path}.".startswith(prefixes)]
