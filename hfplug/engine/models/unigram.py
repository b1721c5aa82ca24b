"""Unigram: the split with the best total score.

Scores are summed from the left in double precision, and only a strictly better path replaces one
that was found first. Rounding decides real ties, so a piece is never divided.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import LARGE, SMALL, Ints
from hfplug.engine.lookup.pair_map import ABSENT
from hfplug.engine.lookup.trie import ROOT, Trie
from hfplug.engine.models.base import MISSING, Model, Tokens, push_unknown, require_unknown
from hfplug.engine.models.lattice import (
    LENGTH_MASK,
    LENGTH_SHIFT,
    START_MASK,
    STARTS,
    TOKEN_SHIFT,
    Lattice,
)
from hfplug.engine.models.queue import Queue
from hfplug.engine.tables import UnigramTable

UNREACHED: Final = -1e999  # minus infinity, in a form that mypyc folds


@final
class Unigram(Model):
    def __init__(self, table: UnigramTable) -> None:
        self.trie = Trie(table.trie)
        self.lattice = Lattice(self.trie, table.scores)
        self.unknown: i64 = table.unknown
        self.spelled_as_found = self.unknown
        self.fallback: vec[i32] = table.fallback
        # For each position in the queue: the score of the best path to it, and its last edge.
        self.best = vec[float]([0.0] * SMALL)
        self.arrivals = vec[i64]([0] * SMALL)
        self.path = Ints()

    def encode_all(self, queue: Queue, out: Tokens) -> None:
        size = queue.units.size
        if len(self.best) < size:
            self.best = vec[float]([0.0] * (size + size // 4))
            self.arrivals = vec[i64]([0] * len(self.best))
        best = self.best
        for at in range(size):
            best[at] = UNREACHED
        for piece in range(queue.size()):
            best[queue.start(piece)] = 0.0
        for first in range(0, size, STARTS):
            self.lattice.find(queue.units.items, first, min(size - first, STARTS))
            self._extend_paths(first)
        for piece in range(queue.size()):
            self.encode_piece(queue, piece, out)

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        """Read the piece's best path, which `encode_all` has found."""
        path = self.path
        path.size = 0
        while end > start:
            path.push(end)
            end -= self.arrivals[end] >> LENGTH_SHIFT & LENGTH_MASK
        while path.size > 0:
            path.size -= 1
            stop = path.at(path.size)
            token = self._token_before(stop)
            if token == self.unknown:
                while path.size > 0 and self._token_before(path.at(path.size - 1)) == token:
                    path.size -= 1
                    stop = path.at(path.size)
                self._push_unknown_run(units, start, stop, out)
            else:
                out.push(token, start, stop)
            start = stop

    def release(self) -> None:
        if len(self.best) > LARGE:
            self.best = vec[float]([0.0] * SMALL)
            self.arrivals = vec[i64]([0] * SMALL)
        self.path.release()

    def _extend_paths(self, first: i64) -> None:
        edges = self.lattice.edges
        scores = self.lattice.scores
        best = self.best
        arrivals = self.arrivals
        has_no_unknown = self.unknown == MISSING
        for index in range(self.lattice.size):
            edge = edges[index]
            start = first + (edge & START_MASK)
            stop = start + (edge >> LENGTH_SHIFT & LENGTH_MASK)
            score = best[start] + scores[index]
            so_far = best[stop]
            is_better = i64(score > so_far)
            best[stop] = max(so_far, score)
            arrivals[stop] ^= (arrivals[stop] ^ edge) & -is_better
            if has_no_unknown and is_better and edge < 0:
                require_unknown(MISSING)

    def _token_before(self, stop: i64) -> i64:
        token = self.arrivals[stop] >> TOKEN_SHIFT
        return self.unknown if token == ABSENT else token

    def _push_unknown_run(self, chars: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        token, stop = self.trie.longest(ROOT, chars, start, end)
        if stop == end:
            out.push(token, start, end)
        else:
            push_unknown(chars, start, end, self.fallback, self.unknown, out)
