"""A number for every code point.

It is stored as runs: `values[i]` holds from `edges[i]` up to the next edge. The basic plane is
expanded, so that nearly every look-up is one load.
"""

from typing import Final, final

from librt.vecs import extend, vec
from mypy_extensions import i32, i64

from hfplug.engine.tables import CharRuns

BASIC_PLANE: Final = 0x10000


def clamp(char: i64) -> i64:
    """The index in a table of the basic plane that has one more entry for all other characters."""
    return min(char & 0x1F_FFFF, BASIC_PLANE)  # the mask shows the C compiler that it is in range


@final
class CharTable:
    def __init__(self, table: CharRuns) -> None:
        edges: vec[i32] = table.edges
        values: vec[i32] = table.values
        basic = vec[i32]()
        for run in range(len(edges) - 1):
            size = min(i64(edges[run + 1]), BASIC_PLANE) - len(basic)
            basic = extend(basic, vec[i32]([values[run]] * size))
        self.edges = edges
        self.values = values
        self.basic = basic

    def get(self, char: i64) -> i64:
        if char < len(self.basic):
            return i64(self.basic[char])
        return self._search(char)

    def _search(self, char: i64) -> i64:
        low: i64 = 0
        high = len(self.edges)
        while high - low > 1:
            middle = (low + high) >> 1
            if i64(self.edges[middle]) <= char:
                low = middle
            else:
                high = middle
        return i64(self.values[low])
