"""Unigram: the split with the best total score.

Scores are summed from the left in double precision, and only a strictly better path replaces one
that was found first. Rounding decides real ties, so a piece is never divided.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import LARGE, SMALL, Ints, Table
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.models.base import (
    Model,
    Tokens,
    fall_back_to_bytes,
    load_bytes,
    require_unknown,
)

UNREACHED: Final = -1e999  # minus infinity, in a form that mypyc folds


@final
class Unigram(Model):
    def __init__(self, table: Table) -> None:
        self.trie = Trie(table["trie"])
        self.scores: vec[float] = table["scores"]  # by node; UNREACHED where no token ends
        self.unknown: i64 = table["unknown"]
        self.unknown_score: float = table["unknown_score"]
        self.fallback: vec[i32] = table["fallback"]
        # For each position: the best path to it, its last token, and where that starts.
        self.best = vec[float]([0.0] * SMALL)
        self.nodes = Ints()
        self.links = Ints()
        self.spelling = Ints()

    def encode(self, chars: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        size = end - start
        self._find_best_paths(chars, start, size)
        links = self.links
        at = size
        following = size
        while at > 0:  # turn the links round
            previous = links.at(at)
            links.put(at, following)
            following = at
            at = previous
        while at < size:
            stop = following
            token = self._token_ending(stop)
            if token == self.unknown:
                while stop < size and self._token_ending(links.at(stop)) == token:
                    stop = links.at(stop)
                self._push_unknown_run(chars, start + at, start + stop, out)
            else:
                out.push(token, start + at, start + stop)
            following = links.at(stop)
            at = stop

    def is_spelled_as_found(self, token: i64) -> bool:
        return token == self.unknown

    def release(self) -> None:
        if len(self.best) > LARGE:
            self.best = vec[float]([0.0] * SMALL)
        for scratch in (self.nodes, self.links, self.spelling):
            scratch.release()

    def _token_ending(self, position: i64) -> i64:
        node = self.nodes.at(position)
        return self.unknown if node == ABSENT else self.trie.value(node)

    def _find_best_paths(self, chars: vec[i32], start: i64, size: i64) -> None:
        if len(self.best) <= size:
            self.best = vec[float]([0.0] * (size + SMALL))
        best = self.best
        nodes = self.nodes.reserve(size + 1)
        links = self.links.reserve(size + 1)
        for at in range(1, size + 1):
            best[at] = UNREACHED
        for at in range(size):
            so_far = best[at]
            node = self.trie.child(ROOT, i64(chars[start + at]))
            if node == ABSENT or self.scores[node] == UNREACHED:
                score = self.unknown_score + so_far
                if score > best[at + 1]:
                    require_unknown(self.unknown)
                    best[at + 1] = score
                    nodes[at + 1] = ABSENT
                    links[at + 1] = i32(at)
            stop = at + 1
            while node != ABSENT:
                score = self.scores[node] + so_far
                if score > best[stop]:
                    best[stop] = score
                    nodes[stop] = i32(node)
                    links[stop] = i32(at)
                if stop == size:
                    break
                node = self.trie.child(node, i64(chars[start + stop]))
                stop += 1

    def _push_unknown_run(self, chars: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        token, stop = self.trie.longest(ROOT, chars, start, end)
        if stop == end:
            out.push(token, start, end)
            return
        load_bytes(chars, start, end, self.spelling)
        if fall_back_to_bytes(self.fallback, self.spelling):
            for index in range(self.spelling.size):
                out.push(self.spelling.at(index), start, end)
        else:
            out.push(self.unknown, start, end)
