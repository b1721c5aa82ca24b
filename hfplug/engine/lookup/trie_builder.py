"""Lay a trie out as a double array, by first fit."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u8

from hfplug.engine.ints import Boxed, Ints, bits_for, zeros
from hfplug.engine.lookup.pair_map import ABSENT, PairMap
from hfplug.engine.lookup.trie import FIELD_BITS, FIELD_MASK, FREE, ROOT, make_cell

NO_NODE: Final = 0  # as a child or sibling; the root, which has this number, is neither


def build_trie(units: Boxed, bounds: Boxed, values: Boxed) -> vec[i64]:
    """The cells of a trie of words that lie end to end, or none if it is too large.

    Of equal words the last counts.
    """
    tree = Tree()
    if tree.add_words(units, bounds, values):
        nodes = tree.values.size
        for bits in range(min(bits_for(nodes + nodes // 8 + 2), FIELD_BITS), FIELD_BITS + 1):
            array = DoubleArray(tree, 1 << bits)
            if array.place_all():
                return array.cells
    return vec[i64]()


@final
class Tree:
    """The nodes, numbered as they were made."""

    def __init__(self) -> None:
        self.units = Ints()
        self.values = Ints()
        self.children = Ints()  # the first of each node's,
        self.siblings = Ints()  # and the next
        self.counts = Ints()  # of children
        self._add_node(0, NO_NODE)

    def add_words(self, units: vec[i32], bounds: vec[i32], values: vec[i32]) -> bool:
        edges = PairMap(min(len(units), FIELD_MASK))
        for word in range(len(values)):
            node: i64 = 0
            for index in range(i64(bounds[word]), i64(bounds[word + 1])):
                unit = i64(units[index])
                child = edges.get(node, unit)
                if child == ABSENT:
                    child = self.values.size
                    if child == FIELD_MASK:
                        return False
                    self._add_node(unit, self.children.at(node))
                    self.children.put(node, child)
                    self.counts.put(node, self.counts.at(node) + 1)
                    edges.put(node, unit, child)
                node = child
            self.values.put(node, i64(values[word]))
        return True

    def _add_node(self, unit: i64, sibling: i64) -> None:
        self.units.push(unit)
        self.values.push(ABSENT)
        self.children.push(NO_NODE)
        self.siblings.push(sibling)
        self.counts.push(0)


@final
class DoubleArray:
    def __init__(self, tree: Tree, size: i64) -> None:
        self.tree = tree
        self.mask = size - 1
        self.cells = vec[i64]([FREE] * size)
        self.is_full = vec[u8]([0] * size)
        self.is_base = vec[u8]([0] * size)
        self.is_base[0] = 1
        self.bases = zeros(tree.values.size)  # by node
        self.places = zeros(tree.values.size)
        self.units = Ints()  # of the children that are being placed

    def place_all(self) -> bool:
        """Large families go first. Those of a size keep their order, frequent words first."""
        tree = self.tree
        if not self._settle(0, ROOT):
            return False
        most: i64 = 1 << FIELD_BITS
        while most > 0:
            place: i64 = 0
            for node in range(1, tree.values.size):
                if most // 2 < tree.counts.at(node) <= most:
                    place = self._place(node, place)
                    if place > self.mask:
                        return False
            most //= 2
        for node in range(1, tree.values.size):
            cell = make_cell(tree.values.at(node), tree.units.at(node), i64(self.bases[node]))
            self.cells[i64(self.places[node])] = cell
        return True

    def _place(self, node: i64, place: i64) -> i64:
        """Put the node's least child at `place` or after, and say where. Past the end: no room."""
        self.units.size = 0
        least: i64 = FIELD_MASK
        child = self.tree.children.at(node)
        while child != NO_NODE:
            self.units.push(self.tree.units.at(child))
            least = min(least, self.tree.units.at(child))
            child = self.tree.siblings.at(child)
        while place <= self.mask:
            base = (place - least) & self.mask
            if self.is_full[place] == 0 and self.is_base[base] == 0 and self._fits(base):
                if self._settle(node, base):
                    return place
                break
            place += 1
        return self.mask + 1

    def _fits(self, base: i64) -> bool:
        index: i64 = 0
        while (
            index < self.units.size and not self.is_full[(base + self.units.at(index)) & self.mask]
        ):
            index += 1
        return index == self.units.size

    def _settle(self, node: i64, base: i64) -> bool:
        """False if two of the children wrap round into one cell."""
        self.is_base[base] = 1
        self.bases[node] = i32(base)
        child = self.tree.children.at(node)
        while child != NO_NODE:
            place = (base + self.tree.units.at(child)) & self.mask
            if self.is_full[place]:
                return False
            self.is_full[place] = 1
            self.places[child] = i32(place)
            child = self.tree.siblings.at(child)
        return True
