"""Longest-match encoding over a BPE vocabulary. Its ids are not BPE's."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Ints, Table
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.models.base import (
    MISSING,
    Model,
    Tokens,
    fall_back_to_bytes,
    load_bytes,
    require_unknown,
)


@final
class Greedy(Model):
    """Its tokens are not aligned: each one covers the whole piece."""

    def __init__(self, table: Table) -> None:
        self.reads_bytes = table["byte_level"]
        self.trie = Trie(table["trie"])
        self.fallback: vec[i32] = table["fallback"]
        self.unknown: i64 = MISSING if table["unknown"] == ABSENT else table["unknown"]
        self.spelling = Ints()

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        at = start
        while at < end:
            token, stop = self.trie.longest(ROOT, units, at, end)
            if token != ABSENT:
                out.push(token, start, end)
                at = stop
                continue
            load_bytes(units, at, at + 1, self.spelling)
            if fall_back_to_bytes(self.fallback, self.spelling):
                for index in range(self.spelling.size):
                    out.push(self.spelling.at(index), start, end)
            else:
                out.push(require_unknown(self.unknown), start, end)
            at += 1
