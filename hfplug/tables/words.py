"""Lists of words as flat arrays, and the engine's look-up tables of them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from hfplug.arrays.flat import bounds_of
from hfplug.arrays.vecs import from_vec, to_vec
from hfplug.engine.lookup.pair_map import KEY_LIMIT
from hfplug.engine.lookup.trie_builder import build_trie
from hfplug.engine.lookup.word_map import build_word_map
from hfplug.engine.tables import WordMapTable
from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.tables.charsets import Array, code_points


@dataclass(frozen=True)
class Words:
    """Word i is `units[bounds[i]:bounds[i + 1]]`, in characters or bytes, and has `ids[i]`."""

    units: Array
    bounds: Array
    ids: Array

    @classmethod
    def of(cls, words: Collection[str], ids: Collection[int]) -> "Words":
        if set(map(type, ids)) - {int} or min(ids, default=0) < 0:
            raise TokenizerFileError("its vocabulary has an id that is not a natural number")
        if max(ids, default=0) >= KEY_LIMIT:
            raise UnsupportedError(f"a vocabulary with ids of {KEY_LIMIT:,} or more")
        units = code_points("".join(words))
        return cls(units, bounds_of(map(len, words)), np.fromiter(ids, np.int32, len(ids)))

    @property
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    def select(self, chosen: Array) -> "Words":
        lengths = self.lengths
        units = self.units[np.repeat(chosen, lengths)]
        return Words(units, bounds_of(lengths[chosen]), self.ids[chosen])

    def made_of(self, allowed: Array) -> Array:
        """Which words are not empty and have only units for which `allowed` is true."""
        refused = np.append(0, np.cumsum(~allowed, dtype=np.int32))[self.bounds]
        chosen: Array = (np.diff(refused) == 0) & (self.lengths > 0)
        return chosen

    def trie(self) -> vec[i64]:
        cells = build_trie(to_vec(self.units), to_vec(self.bounds), to_vec(self.ids))
        if not len(cells):
            raise UnsupportedError(f"a vocabulary whose trie needs over {KEY_LIMIT:,} cells")
        on_huge_pages: vec[i64] = to_vec(from_vec(cells), np.int64)
        return on_huge_pages

    def word_map(self) -> WordMapTable:
        return build_word_map(to_vec(self.units), to_vec(self.bounds), to_vec(self.ids))
