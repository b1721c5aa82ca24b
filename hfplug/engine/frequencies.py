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
        # They come as buffers: mypyc never frees a vec that interpreted code passes as an argument.
        self._add(vec[i32](ids), vec[i64](bounds), vec[i64](cells))

    def _add(self, ids: vec[i32], bounds: vec[i64], cells: vec[i64]) -> None:
        directory = self.directory
        counts = self.counts
        for row in range(len(cells)):
            first_page = cells[row] * self.pages_per_cell
            for at in range(bounds[row], bounds[row + 1]):
                token = i64(ids[at])
                entry = first_page + (token >> PAGE_BITS)
                page = i64(directory[entry])
                if page == 0:
                    page = len(counts)
                    directory[entry] = i32(page)
                    counts = _with_zeros(counts, PAGE)
                counts[page + (token & (PAGE - 1))] += 1
        self.counts = counts


def _with_zeros(values: vec[i32], count: i64) -> vec[i32]:
    for _ in range(count):
        values = append(values, 0)
    return values
