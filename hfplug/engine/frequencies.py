"""Count how often each token id occurs, apart for each of many cells such as languages.

A cell meets only some of a vocabulary, so its counts lie in pages that are made on first use.
`directory[cell * pages_per_cell + (id >> PAGE_BITS)]` is where a page starts in `counts`. It is 0
for a page not yet made, so the first page of `counts` is never used.
"""

from typing import Any, Final

from librt.vecs import append, vec
from mypy_extensions import i32, i64

PAGE_BITS: Final = 7
PAGE: Final = 1 << PAGE_BITS


class FrequencyCounter:
    def __init__(self, id_limit: i64) -> None:
        self.pages_per_cell: i64 = (id_limit >> PAGE_BITS) + 1
        self.directory = vec[i32]()
        self.counts = vec[i32]([0] * PAGE)

    def add_cell(self) -> None:
        self.directory = _with_zeros(self.directory, self.pages_per_cell)

    def add(self, ids: Any, bounds: Any, cells: Any) -> None:
        """Count the ids of row r, `ids[bounds[r]:bounds[r + 1]]`, in cell `cells[r]`."""
        self._add(vec[i32](ids), vec[i64](bounds), vec[i64](cells))

    def _add(self, ids: vec[i32], bounds: vec[i64], cells: vec[i64]) -> None:
        for row in range(len(cells)):
            first_page = cells[row] * self.pages_per_cell
            at, stop = bounds[row], bounds[row + 1]
            while (at := _count(ids, at, stop, self.directory, first_page, self.counts)) < stop:
                self.directory[first_page + (i64(ids[at]) >> PAGE_BITS)] = i32(len(self.counts))
                self.counts = _with_zeros(self.counts, PAGE)


def _count(
    ids: vec[i32], at: i64, stop: i64, directory: vec[i32], first_page: i64, counts: vec[i32]
) -> i64:
    """Count up to `stop`, or to the first id that has no page. Return that position."""
    # Spelling out the bounds lets the C compiler drop its branches for negative indices.
    while 0 <= at < stop and at < len(ids):
        token = i64(ids[at])
        entry = first_page + (token >> PAGE_BITS)
        if not 0 <= entry < len(directory):
            break
        place = i64(directory[entry]) + (token & (PAGE - 1))
        if not PAGE <= place < len(counts):
            break
        counts[place] += 1
        at += 1
    return at


def _with_zeros(values: vec[i32], count: i64) -> vec[i32]:
    for _ in range(count):
        values = append(values, 0)
    return values
