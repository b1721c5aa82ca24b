"""Unigram: the split with the best total score.

Scores are summed from the left in double precision, and only a strictly better path replaces one
that was found first. Rounding decides real ties, so a piece is never divided.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import LARGE, SMALL, Ints, Table, zeros
from hfplug.engine.lookup.char_table import CharTable
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.models.base import (
    Model,
    Tokens,
    fall_back_to_bytes,
    load_bytes,
    require_unknown,
)

LANES: Final = 32
UNREACHED: Final = -1e999  # minus infinity, in a form that mypyc folds


@final
class Unigram(Model):
    def __init__(self, table: Table) -> None:
        self.trie = Trie(table["trie"])
        self.scores: vec[float] = table["scores"]  # by node + 1; UNREACHED where no token ends
        self.unknown: i64 = table["unknown"]
        self.spelled_as_found = self.unknown
        self.unknown_score: float = table["unknown_score"]
        self.fallback: vec[i32] = table["fallback"]
        # For each position: the best path to it, its last token, and where that starts.
        self.best = vec[float]([0.0] * SMALL)
        self.nodes = Ints()
        self.links = Ints()
        self.spelling = Ints()
        # A row for each length, a lane for each start: the trie's node, and its score.
        rows: i64 = table["longest"] + 2
        self.first_nodes = CharTable(table["first_nodes"])
        self.found = zeros(rows * LANES)
        self.found_scores = vec[float]([0.0] * (rows * LANES))
        self.visited_nodes = zeros(rows * LANES)
        self.visited_places = zeros(rows * LANES)
        self.walking = zeros(LANES)
        self.buckets = zeros(LANES)

    def encode(self, chars: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        size = end - start
        self._find_best_paths(chars, start, size)
        links = self.links
        tokens = self.nodes
        at: i64 = 0
        stop = self._name_tokens(size)
        while at < size:
            token = tokens.at(stop)
            if token == self.unknown:
                while stop < size and tokens.at(links.at(stop)) == token:
                    stop = links.at(stop)
                self._push_unknown_run(chars, start + at, start + stop, out)
            else:
                out.push(token, start + at, start + stop)
            at = stop
            stop = links.at(stop)

    def release(self) -> None:
        if len(self.best) > LARGE:
            self.best = vec[float]([0.0] * SMALL)
        for scratch in (self.nodes, self.links, self.spelling):
            scratch.release()

    def _find_best_paths(self, chars: vec[i32], start: i64, size: i64) -> None:
        if len(self.best) <= size:
            self.best = vec[float]([0.0] * (size + SMALL))
        best = self.best
        nodes = self.nodes.reserve(size + 1)
        links = self.links.reserve(size + 1)
        found = self.found
        scores = self.found_scores
        for at in range(1, size + 1):
            best[at] = UNREACHED
        for at in range(size):
            lane = at & (LANES - 1)
            if lane == 0:
                self._find_tokens(chars, start + at, start + size)
            so_far = best[at]
            if scores[lane] == UNREACHED and self.unknown_score + so_far > best[at + 1]:
                require_unknown(self.unknown)
                best[at + 1] = self.unknown_score + so_far
                nodes[at + 1] = ABSENT
                links[at + 1] = i32(at)
            stop = at + 1
            while found[lane] != ABSENT:
                score = scores[lane] + so_far
                if score > best[stop]:
                    best[stop] = score
                    nodes[stop] = found[lane]
                    links[stop] = i32(at)
                lane += LANES
                stop += 1

    def _find_tokens(self, chars: vec[i32], start: i64, end: i64) -> None:
        """Walk the trie from LANES positions in step, so that they wait for memory together."""
        found = self.found
        scores = self.found_scores
        walking = self.walking
        buckets = self.buckets
        nodes = self.visited_nodes
        places = self.visited_places
        edges = self.trie.edges
        count = min(end - start, LANES)
        for lane in range(count):
            walking[lane] = i32(lane)
            found[lane] = i32(self.first_nodes.get(i64(chars[start + lane])))
            nodes[lane] = found[lane] + 1
            places[lane] = i32(lane)
        total = count
        row: i64 = 0
        while count > 0:
            start += 1
            still: i64 = 0
            for index in range(count):
                lane = i64(walking[index])
                node = i64(found[row + lane])
                found[row + LANES + lane] = ABSENT
                walking[still] = i32(lane)
                following = i64(chars[min(start + lane, end - 1)])
                buckets[still] = i32(edges.bucket(max(node, 0), following))
                still += i64(node != ABSENT) & i64(start + lane < end)
            count = still
            edges.touch(buckets, count)
            for index in range(count):
                lane = i64(walking[index])
                node = edges.get(i64(found[row + lane]), i64(chars[start + lane]))
                found[row + LANES + lane] = i32(node)
                nodes[total] = i32(node + 1)
                places[total] = i32(row + LANES + lane)
                total += 1
            row += LANES
        all_scores = self.scores
        for index in range(total):
            scores[i64(places[index])] = all_scores[i64(nodes[index])]

    def _name_tokens(self, size: i64) -> i64:
        """Turn the best path's links round and its nodes into ids. Return its first link."""
        links = self.links
        nodes = self.nodes
        at = following = size
        while at > 0:
            node = nodes.at(at)
            nodes.put(at, self.unknown if node == ABSENT else self.trie.value(node))
            previous = links.at(at)
            links.put(at, following)
            following = at
            at = previous
        return following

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
