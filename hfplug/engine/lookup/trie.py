"""A trie over characters or bytes. Nodes are numbers, and the edges live in one hash map."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed, Ints, Table
from hfplug.engine.lookup.pair_map import (
    ABSENT,
    KEY_BITS,
    KEY_FIELD,
    KEY_LIMIT,
    VALUE_BITS,
    VALUE_MASK,
    PairMap,
    empty_pair_map,
)

ROOT: Final = 0


@final
class Trie:
    def __init__(self, table: Table) -> None:
        self.edges = PairMap(table["edges"])
        self.values: vec[i32] = table["values"]

    def child(self, node: i64, unit: i64) -> i64:
        return self.edges.get(node, unit)

    def value(self, node: i64) -> i64:
        return i64(self.values[node])

    def longest(self, node: i64, units: vec[i32], start: i64, end: i64) -> tuple[i64, i64]:
        """The value and the end of the longest word at `start`, or ABSENT and `start`."""
        best: i64 = ABSENT
        best_end = start
        for index in range(start, end):
            node = self.child(node, i64(units[index]))
            if node == ABSENT:
                break
            if self.value(node) != ABSENT:
                best = self.value(node)
                best_end = index + 1
        return best, best_end


def build_trie(units_: Boxed, bounds_: Boxed, values_: Boxed) -> Table:
    """The table of a trie of words that lie end to end. Of equal words the last counts.

    It is empty if the words need more nodes than a key can number.
    """
    units: vec[i32] = units_
    bounds: vec[i32] = bounds_
    values: vec[i32] = values_
    edges = empty_pair_map(min(len(units), KEY_LIMIT))
    found = Ints()
    found.push(ABSENT)
    for word in range(len(values)):
        node: i64 = ROOT
        for index in range(i64(bounds[word]), i64(bounds[word + 1])):
            child = edges.get(node, i64(units[index]))
            if child == ABSENT:
                child = found.size
                if child == VALUE_MASK:
                    return {}
                found.push(ABSENT)
                edges.put(node, i64(units[index]), child)
            node = child
        found.put(node, i64(values[word]))
    return {"edges": _shrunk(edges, found.size).slots, "values": found.to_vec()}


def _shrunk(edges: PairMap, count: i64) -> PairMap:
    small = empty_pair_map(count)
    for slot in edges.slots:
        if slot != 0:
            key = i64((slot & KEY_FIELD) >> VALUE_BITS)
            small.put(key >> KEY_BITS, key & (KEY_LIMIT - 1), i64(slot & VALUE_MASK) - 1)
    return small
