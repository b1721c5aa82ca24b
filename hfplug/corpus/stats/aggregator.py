"""Collect the figures of batches with no Python work for each token or document."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Int64s, Rows, Texts
from hfplug.corpus.stats.figures import (
    LONGEST_KEPT,
    SIZE_EDGES,
    SIZE_NAMES,
    Document,
    Figures,
    Key,
    total,
    total_by_key,
)
from hfplug.corpus.stats.value_counts import ValueCounts
from hfplug.engine.frequencies import PAGE, FrequencyCounter
from hfplug.errors import SourceError

MOST_GROUPS = 2000
_MOST_ROWS = 1 << 18
_MOST_TOKENS = 1 << 28  # well within the counter's 32 bits
_MOST_COUNTERS = 1 << 24

Cell = tuple[str, str | None, int]  # a file's label, a group and a size bucket
CELL, FILE, ROW, BYTES, CHARACTERS, TOKENS, IS_NULL = range(7)  # the rows of a `records` array


def check_groups(count: int) -> None:
    if count > MOST_GROUPS:
        raise SourceError(
            f"The --group-by column has over {MOST_GROUPS:,} different values. "
            "Choose one with fewer, such as a language or a source."
        )


def count_characters(texts: Texts) -> Int64s:
    """Each row's bytes, less those that continue a character."""
    bounds: Int64s = texts.bounds - texts.bounds[0]
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    if not len(data) or data.max() < 0x80:
        return np.diff(bounds)
    bits = np.packbits(data.view(np.int8) < -0x40, bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    through_word = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, bit = bounds >> 6, (bounds & 63).astype(np.uint64)
    continuations: Int64s = through_word[word] - np.bitwise_count(words[word] >> bit)
    return np.diff(bounds - continuations)


class Aggregator:
    """A group-by over a bounded number of records. Each falls in one cell, and `close` sums up."""

    def __init__(self, id_limit: int, grouped: bool) -> None:
        self._grouped = grouped
        self._counter = FrequencyCounter(id_limit)
        self._cells: dict[Cell, int] = {}
        self._files: list[str] = []
        self._records: list[Int64s] = []
        self._rows = self._tokens = 0

    @property
    def is_full(self) -> bool:
        counters = len(self._counter.counts) + len(self._counter.directory)
        return self._rows > _MOST_ROWS or self._tokens > _MOST_TOKENS or counters > _MOST_COUNTERS

    def cells_of(self, label: str, groups: pa.Array | None, sizes: Int64s) -> Int64s:
        keys = np.digitize(sizes, SIZE_EDGES)
        names: Sequence[str | None] = [None]
        if groups is not None:
            encoded = groups.dictionary_encode("encode")
            check_groups(len(encoded.dictionary))
            names = encoded.dictionary.to_pylist()
            keys += len(SIZE_NAMES) * np.from_dlpack(encoded.indices).astype(np.int64)
        cells = np.zeros(len(names) * len(SIZE_NAMES), np.int64)
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            cell = (label, names[key // len(SIZE_NAMES)], key % len(SIZE_NAMES))
            if cell not in self._cells:
                self._cells[cell] = len(self._cells)
                self._counter.add_cell()
            cells[key] = self._cells[cell]
        return cells[keys]

    def add_tokens(self, rows: Rows, cells: Int64s) -> None:
        self._counter.add(rows.ids, rows.bounds, cells)
        self._tokens += len(rows.ids)

    def add_records(self, file: str, records: Int64s) -> None:
        if self._files[-1:] != [file]:
            self._files.append(file)
        records[FILE] = len(self._files) - 1
        self._records.append(records)
        self._rows += records.shape[1] + 100  # an array costs about as much as that many rows

    def close(self) -> Figures:
        if not self._cells:
            return Figures()
        records = np.concatenate([np.zeros((IS_NULL + 1, 0), np.int64), *self._records], axis=1)
        order = np.argsort(
            records[CELL].astype(np.min_scalar_type(len(self._cells))), kind="stable"
        )
        edges = np.append(0, np.cumsum(np.bincount(records[CELL], minlength=len(self._cells))))
        name_order = np.unique(self._files, return_inverse=True)[1]
        parts = [
            self._cell_figures(index, records, order[edges[index] : edges[index + 1]], name_order)
            for index in range(len(self._cells))
        ]

        def breakdown(keys: Sequence[Key]) -> dict[Key, Figures]:
            return total_by_key(list(zip(keys, parts, strict=True)))

        labels, groups, sizes = zip(*self._cells, strict=True)
        by_file = breakdown(labels)
        by_size = breakdown([SIZE_NAMES[size] for size in sizes])
        return replace(
            total(list(by_file.values())),
            by_file=by_file,
            by_group=breakdown(groups) if self._grouped else {},
            by_size={name: by_size[name] for name in SIZE_NAMES if name in by_size},
        )

    def _cell_figures(
        self, cell: int, records: Int64s, members: Int64s, name_order: Int64s
    ) -> Figures:
        documents = members[records[IS_NULL][members] == 0]
        sizes, lengths = records[BYTES][documents], records[TOKENS][documents]
        counts = ValueCounts.of(lengths)
        shortest_kept = counts.at_rank(max(0, len(lengths) - LONGEST_KEPT)) if len(lengths) else 0
        longest = documents[lengths >= shortest_kept]
        keys = (
            records[ROW][longest],
            name_order[records[FILE][longest]],
            -records[TOKENS][longest],
        )
        longest = longest[np.lexsort(keys)[:LONGEST_KEPT]]
        return Figures(
            documents=len(documents),
            bytes=int(sizes.sum()),
            characters=int(records[CHARACTERS][documents].sum()),
            tokens=int(lengths.sum()),
            empty=len(sizes) - int(np.count_nonzero(sizes)),
            nulls=len(members) - len(documents),
            lengths=counts,
            frequencies=self._frequencies(cell),
            longest=tuple(
                Document(tokens, self._files[file], row)
                for tokens, file, row in records[:, longest][[TOKENS, FILE, ROW]].T.tolist()
            ),
        )

    def _frequencies(self, cell: int) -> ValueCounts:
        counter: Any = self._counter
        directory = np.frombuffer(counter.directory, np.int32).reshape(-1, counter.pages_per_cell)
        used = np.flatnonzero(directory[cell])
        pages = np.frombuffer(counter.counts, np.int32).reshape(-1, PAGE)
        counts = pages[directory[cell, used] // PAGE].ravel()
        seen = np.flatnonzero(counts != 0)
        return ValueCounts(used[seen // PAGE] * PAGE + seen % PAGE, counts[seen].astype(np.int64))
