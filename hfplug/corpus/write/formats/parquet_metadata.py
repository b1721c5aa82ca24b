"""The page headers and the footer of a Parquet file whose one column is a list of int32.

Field numbers and constants are those of `parquet.thrift` in apache/parquet-format.
"""

from dataclasses import dataclass

from hfplug.corpus.write.formats.thrift import Value, i32, i64, list_of, string, struct

MAGIC = b"PAR1"
_COLUMN_PATH = ("input_ids", "list", "element")

_PLAIN, _RLE, _RLE_DICTIONARY = i32(0), i32(3), i32(8)
_DATA_PAGE, _DICTIONARY_PAGE = i32(0), i32(2)
_OPTIONAL, _REPEATED = i32(1), i32(2)
_INT32, _LIST, _UNCOMPRESSED = i32(1), i32(3), i32(0)


@dataclass
class RowGroup:
    """Where a row group lies. It opens with a dictionary page if `data_start` is past `start`."""

    start: int
    data_start: int
    size: int = 0
    rows: int = 0
    levels: int = 0


def dictionary_page_header(size: int, entries: int) -> bytes:
    details = struct({1: i32(entries), 2: _PLAIN})
    return struct({1: _DICTIONARY_PAGE, 2: i32(size), 3: i32(size), 7: details}).data


def data_page_header(size: int, levels: int, *, indexed: bool) -> bytes:
    details = struct({1: i32(levels), 2: _RLE_DICTIONARY if indexed else _PLAIN, 3: _RLE, 4: _RLE})
    return struct({1: _DATA_PAGE, 2: i32(size), 3: i32(size), 5: details}).data


def footer(groups: list[RowGroup]) -> bytes:
    metadata = struct(
        {
            1: i32(1),  # version
            2: _schema(),
            3: i64(sum(group.rows for group in groups)),
            4: list_of([_row_group(group) for group in groups]),
            6: string("hfplug version 1.0.0"),  # created_by: of this writer, not of the package
        }
    ).data
    return metadata + len(metadata).to_bytes(4, "little") + MAGIC


def _schema() -> Value:
    # Nothing is ever null, but only a nullable column has the type that Arrow users expect.
    column, repeated, element = map(string, _COLUMN_PATH)
    one_child, logical_list = i32(1), struct({3: struct({})})
    return list_of(
        [
            struct({4: string("schema"), 5: one_child}),
            struct({3: _OPTIONAL, 4: column, 5: one_child, 6: _LIST, 10: logical_list}),
            struct({3: _REPEATED, 4: repeated, 5: one_child}),
            struct({1: _INT32, 3: _OPTIONAL, 4: element}),
        ]
    )


def _row_group(group: RowGroup) -> Value:
    indexed = group.data_start > group.start
    column = {
        1: _INT32,
        2: list_of([_PLAIN, _RLE, _RLE_DICTIONARY] if indexed else [_PLAIN, _RLE]),
        3: list_of([string(name) for name in _COLUMN_PATH]),
        4: _UNCOMPRESSED,
        5: i64(group.levels),
        6: i64(group.size),  # uncompressed
        7: i64(group.size),  # compressed
        9: i64(group.data_start),
    }
    if indexed:
        column[11] = i64(group.start)
    chunk = struct({2: i64(0), 3: struct(column)})
    return struct({1: list_of([chunk]), 2: i64(group.size), 3: i64(group.rows)})
