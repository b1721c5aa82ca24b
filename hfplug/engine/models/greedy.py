"""Longest-match encoding over a BPE vocabulary. Its ids are not BPE's."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.models.base import MISSING, Model, Tokens, push_unknown
from hfplug.engine.tables import GreedyTable


@final
class Greedy(Model):
    def __init__(self, table: GreedyTable) -> None:
        self.reads_bytes = table.byte_level
        self.trie = Trie(table.trie)
        self.fallback: vec[i32] = table.fallback
        self.unknown: i64 = MISSING if table.unknown == ABSENT else table.unknown

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        while start < end:
            token, stop = self.trie.longest(ROOT, units, start, end)
            if token == ABSENT:
                stop += 1
                push_unknown(units, start, stop, self.fallback, self.unknown, out)
            else:
                out.push(token, start, stop)
            start = stop
