"""Collect the figures of batches with no Python work for each token or document."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Int64s, Rows, bounds_of
from hfplug.corpus.stats import figures
from hfplug.corpus.stats.assistant import AssistantSpans, Mask, runs_of
from hfplug.corpus.stats.figures import LONGEST_KEPT, SIZE_EDGES, SIZE_NAMES, Document, Figures
from hfplug.corpus.stats.value_counts import ValueCounts
from hfplug.engine.frequencies import PAGE, FrequencyCounter
from hfplug.errors import SourceError

MOST_GROUPS = 2000
_MOST_ROWS = 1 << 18
_MOST_TOKENS = 1 << 28  # well within the counter's 32 bits
_MOST_COUNTERS = 1 << 24

Label = tuple[str | None, str]  # the keys in `by_source`, if there are several, and in `by_file`
Cell = tuple[Label, str | None, int]  # with a group and a size bucket
# The rows of a `records` array, which has a column for each record.
CELL, FILE, ROW, BYTES, CHARACTERS, TOKENS, IS_CHAT, IS_UNMASKED, IS_NULL = range(9)


def check_groups(count: int) -> None:
    if count > MOST_GROUPS:
        raise SourceError(
            f"The column for `group_by=` has over {MOST_GROUPS:,} different values. "
            "Choose one with fewer, such as a language or a source."
        )


def checked_total(parts: list[Figures]) -> Figures:
    result = figures.total(parts)
    check_groups(len(result.by_group))
    return result


class Aggregator:
    """A group-by over a bounded number of records. Each falls in one cell, and `close` sums up."""

    def __init__(self, id_limit: int, grouped: bool) -> None:
        self._grouped = grouped
        self._counter = FrequencyCounter(id_limit)
        self._cells: dict[Cell, int] = {}
        self._files: list[str] = []
        self._records = [np.zeros((IS_NULL + 1, 0), np.int64)]
        self._runs = [np.zeros((3, 0), np.int64)]  # of assistant tokens: cell, start and end
        self._rows = self._tokens = 0

    @property
    def is_full(self) -> bool:
        counters = len(self._counter.counts) + len(self._counter.directory)
        return self._rows > _MOST_ROWS or self._tokens > _MOST_TOKENS or counters > _MOST_COUNTERS

    def cells_of(self, label: Label, groups: pa.Array | None, sizes: Int64s) -> Int64s:
        keys = np.digitize(sizes, SIZE_EDGES)
        names: list[str | None] = [None]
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

    def add_tokens(self, rows: Rows, cells: Int64s, mask: Mask | None) -> None:
        self._counter.add(rows.ids, rows.bounds, cells)
        self._tokens += len(rows.ids)
        if mask is not None:
            owners, starts, ends = runs_of(mask, rows.bounds)
            self._runs.append(np.stack([cells[owners], starts, ends]))
            self._rows += len(owners)

    def add_records(self, file: str, records: Int64s) -> None:
        if self._files[-1:] != [file]:
            self._files.append(file)
        records[FILE] = len(self._files) - 1
        self._records.append(records)
        self._rows += records.shape[1] + 100  # an array costs about as much as that many rows

    def close(self) -> Figures:
        records, runs = self._by_cell(self._records), self._by_cell(self._runs)
        name_order = np.unique(self._files, return_inverse=True)[1]
        parts = []
        for ((source, file), group, size), cell in self._cells.items():
            part = self._figures(cell, next(records), next(runs), name_order)
            by_group, by_size = {group: part} if self._grouped else {}, {SIZE_NAMES[size]: part}
            by_source = {} if source is None else {source: part}
            parts.append(
                replace(
                    part,
                    by_source=by_source,
                    by_file={file: part},
                    by_group=by_group,
                    by_size=by_size,
                )
            )
        return figures.total(parts)

    def _by_cell(self, arrays: list[Int64s]) -> Iterator[Int64s]:
        """The columns that belong to each cell in turn."""
        table = np.concatenate(arrays, axis=1)
        cells = table[CELL].astype(np.min_scalar_type(len(self._cells)))  # small ones sort faster
        order = np.argsort(cells, kind="stable")
        edges = bounds_of(np.bincount(cells, minlength=len(self._cells)))
        return (table[:, order[start:end]] for start, end in pairwise(edges))

    def _figures(self, cell: int, records: Int64s, runs: Int64s, name_order: Int64s) -> Figures:
        nulls = int(records[IS_NULL].sum())
        documents = records[:, records[IS_NULL] == 0] if nulls else records
        sizes, lengths = documents[BYTES], documents[TOKENS]
        counts = ValueCounts.of(lengths)
        shortest_kept = counts.at_rank(max(0, len(lengths) - LONGEST_KEPT)) if len(lengths) else 0
        long = documents[:, lengths >= shortest_kept]
        order = np.lexsort((long[ROW], name_order[long[FILE]], -long[TOKENS]))[:LONGEST_KEPT]
        longest = long[:, order][[TOKENS, FILE, ROW]].T.tolist()
        chats, unmasked = documents[IS_CHAT:IS_NULL].sum(axis=1).tolist()
        spans = map(ValueCounts.of, runs[1:]) if chats else ()
        return Figures(
            documents=len(lengths),
            bytes=int(sizes.sum()),
            characters=int(documents[CHARACTERS].sum()),
            tokens=int(lengths.sum()),
            empty=len(sizes) - int(np.count_nonzero(sizes)),
            nulls=nulls,
            lengths=counts,
            frequencies=self._frequencies(cell),
            longest=tuple(Document(n, self._files[file], row) for n, file, row in longest),
            assistant=AssistantSpans(chats, unmasked, *spans),
        )

    def _frequencies(self, cell: int) -> ValueCounts:
        counter: Any = self._counter
        directory = np.frombuffer(counter.directory, np.int32).reshape(-1, counter.pages_per_cell)
        used = np.flatnonzero(directory[cell])
        pages = np.frombuffer(counter.counts, np.int32).reshape(-1, PAGE)
        counts = pages[directory[cell, used] // PAGE].ravel()
        seen = np.flatnonzero(counts != 0)
        return ValueCounts(used[seen // PAGE] * PAGE + seen % PAGE, counts[seen].astype(np.int64))
