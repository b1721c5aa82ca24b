"""Every figure, worked out the slow and plain way from the ids of `tokenizers`."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from tests import references


class Row(NamedTuple):
    file: str
    row: int
    text: str | None
    group: str | None
    ids: list[int]


def rows_of(name, files, add_special_tokens=True):
    """`files` maps each file's name to its records."""
    rows = []
    for file, records in files.items():
        texts = [record["text"] or "" for record in records]
        for index, ids in enumerate(references.reference_ids(name, texts, add_special_tokens)):
            record = records[index]
            rows.append(Row(str(file), index, record["text"], record.get("group"), ids))
    return rows


def size_name(row):
    size = len((row.text or "").encode())
    limits = {"under 2 KB": 2e3, "2-10 KB": 1e4, "10-50 KB": 5e4, "50 KB-1 MB": 1e6}
    return next((name for name, limit in limits.items() if size < limit), "1 MB or more")


def check_figures(stats, all_rows):
    rows = [row for row in all_rows if row.text is not None]
    lengths = [len(row.ids) for row in rows]
    assert stats.documents == len(rows)
    assert stats.nulls == len(all_rows) - len(rows)
    assert stats.empty == sum(row.text == "" for row in rows)
    assert stats.bytes == sum(len(row.text.encode()) for row in rows)
    assert stats.characters == sum(len(row.text) for row in rows)
    assert stats.tokens == sum(lengths)
    counts = Counter(token for row in rows for token in row.ids)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert [(token, count) for token, _, count in stats.most_common(None)] == ranked
    longest = sorted((-len(row.ids), row.file, row.row) for row in rows)[:10]
    assert [(-tokens, file, row) for tokens, file, row in stats.longest] == longest
    for limit in (1, 7, 64, 1000):
        cut = sum(length > limit for length in lengths)
        lost = sum(max(0, length - limit) for length in lengths)
        padding = sum(max(0, limit - length) for length in lengths)
        assert stats.truncation(limit) == (limit, cut, lost, padding)
    assert sum(one.documents for one in stats.histogram()) == len(rows)
    for low, high, documents in stats.histogram():
        assert documents == sum(low <= length <= high for length in lengths)
    if rows:
        assert (stats.min, stats.max) == (min(lengths), max(lengths))
        assert stats.mean == sum(lengths) / len(lengths)
        for p in (0, 1, 33.3, 50, 99, 100):
            assert stats.percentile(p) == pytest.approx(np.percentile(lengths, p), rel=1e-12)


def check(stats, rows, grouped=False):
    check_figures(stats, rows)
    breakdowns = [(stats.by_file, lambda row: row.file), (stats.by_size, size_name)]
    if grouped:
        breakdowns.append((stats.by_group, lambda row: row.group))
    for parts, key_of in breakdowns:
        assert parts.keys() == set(map(key_of, rows))
        for key, part in parts.items():
            check_figures(part, [row for row in rows if key_of(row) == key])
