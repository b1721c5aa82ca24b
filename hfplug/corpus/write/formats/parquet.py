"""Parquet with one column, `input_ids`, and a row for each document.

A general Parquet writer visits each id, which costs about as much as tokenizing. Here a page's
values are the id buffer as it stands. Four-byte ids are the PLAIN encoding. Two-byte ids are
indices, bit-packed at 16 bits, into a dictionary that lists 0, 1, 2 and so on.

A page also has two levels for each id and each empty document. The repetition level is 0 where a
row starts and 1 elsewhere. The definition level is 3 for an id and 1 for an empty row. A row may
span pages, so no document is held whole.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.corpus.write.formats import parquet_metadata as metadata
from hfplug.corpus.write.formats.base import Vocabulary, Writer, with_suffix
from hfplug.corpus.write.formats.files import read_blocks
from hfplug.corpus.write.formats.parquet_metadata import RowGroup
from hfplug.corpus.write.formats.thrift import varint

_PAGE_LEVELS = 1 << 17  # a page has from once to twice as many
_GROUP_LEVELS = 1 << 23
_ID_IS_DEFINED = 3


class ParquetWriter(Writer):
    suffixes = (".parquet",)
    appends_eos = False

    def __init__(self, stem: Path, vocabulary: Vocabulary) -> None:
        super().__init__(stem, vocabulary)
        self._indexed = vocabulary.id_bytes == 2
        self._groups: list[RowGroup] = []
        # What waits for a page: ids, and the levels at which rows start and rows are empty.
        self._held: list[tuple[NDArray[Any], Int64s, Int64s]] = []
        self._held_levels = 0
        self._data.write(metadata.MAGIC)

    def _write(self, ids: NDArray[Any], lengths: Int64s) -> None:
        edges = np.cumsum(np.concatenate([[-self._pending], np.maximum(lengths, 1)]))
        empty = edges[:-1][lengths == 0]
        levels = len(ids) + len(empty)
        starts = _within(edges, 0, levels)
        self._held.append((ids, starts + self._held_levels, empty + self._held_levels))
        self._held_levels += levels
        self._write_pages(leaving=2 * _PAGE_LEVELS)

    def _write_pages(self, leaving: int) -> None:
        """End each page at a row start if one is near. How the ids arrived changes no byte."""
        if self._held_levels <= leaving:
            return
        ids, starts, empty = map(np.concatenate, zip(*self._held, strict=True))
        first = 0
        while self._held_levels > leaving:
            near = _within(starts, first + _PAGE_LEVELS, _PAGE_LEVELS)
            count = _PAGE_LEVELS + int(near[0] if len(near) else _PAGE_LEVELS)
            count = min(count, self._held_levels)
            page_empty = _within(empty, first, count)
            page_ids, ids = np.split(ids, [count - len(page_empty)])
            self._write_page(page_ids, _within(starts, first, count), page_empty)
            first += count
            self._held_levels -= count
        rest = self._held_levels
        self._held = [(ids, _within(starts, first, rest), _within(empty, first, rest))]

    def _write_page(self, ids: NDArray[Any], starts: Int64s, empty: Int64s) -> None:
        opens_row = len(starts) > 0 and starts[0] == 0
        if not self._groups or (opens_row and self._groups[-1].levels >= _GROUP_LEVELS):
            self._open_group()
        levels = len(ids) + len(empty)
        head = _with_size(_repetition(levels, starts)) + _with_size(_definition(levels, empty))
        padding = b""
        if self._indexed:
            head += bytes([16]) + _bit_packed_header(len(ids))
            padding = bytes(-len(ids) % 8 * 2)
        size = len(head) + ids.nbytes + len(padding)
        self._data.write(metadata.data_page_header(size, levels, indexed=self._indexed) + head)
        self._data.write(ids)
        self._data.write(padding)
        group = self._groups[-1]
        group.size = self._data.size - group.start
        group.rows += len(starts)
        group.levels += levels

    def _open_group(self) -> None:
        start = self._data.size
        if self._indexed:
            entries = np.arange(self.vocabulary.size, dtype="<i4")
            self._data.write(metadata.dictionary_page_header(entries.nbytes, len(entries)))
            self._data.write(entries)
        self._groups.append(RowGroup(start, self._data.size))

    def _append(self, stem: Path) -> None:
        from pyarrow.parquet import read_metadata

        path = with_suffix(stem, ".parquet")
        shard = read_metadata(path)
        for group in map(shard.row_group, range(shard.num_row_groups)):
            column = group.column(0)
            start = column.dictionary_page_offset or column.data_page_offset
            size, here = column.total_compressed_size, self._data.size
            data_start = here + column.data_page_offset - start
            self._groups.append(RowGroup(here, data_start, size, group.num_rows, column.num_values))
            for block in read_blocks(path, start, size):
                self._data.write(block)

    def _finish(self) -> None:
        self._write_pages(leaving=0)
        self._data.write(metadata.footer(self._groups))


def _within(places: Int64s, first: int, count: int) -> Int64s:
    """Those of the sorted `places` that fall in a page, counted from its start."""
    low, high = np.searchsorted(places, [first, first + count])
    return places[low:high] - first


def _repetition(levels: int, starts: Int64s) -> bytes:
    return _ones_except(levels, 1, starts)


def _definition(levels: int, empty: Int64s) -> bytes:
    if len(empty):
        return _ones_except(levels, 2, 2 * empty + 1)  # 3 without its high bit is 1
    return varint(levels << 1) + bytes([_ID_IS_DEFINED])  # one run of the same level


def _ones_except(count: int, width: int, clear: Int64s) -> bytes:
    """A bit-packed run of `count` values of `width` bits, all bits set but those in `clear`."""
    bits = np.ones(-(-count // 8) * 8 * width, np.bool_)
    bits[clear] = False
    return _bit_packed_header(count) + np.packbits(bits, bitorder="little").tobytes()


def _bit_packed_header(count: int) -> bytes:
    return varint(-(-count // 8) << 1 | 1)  # a run counts groups of eight values


def _with_size(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data
