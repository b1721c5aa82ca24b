"""Count words with the encoder itself: as its model, this gives each new word the next id.

So the encoder's cuts and cache serve training too, and only unseen text runs the pipeline.
"""

from typing import final

from librt.vecs import append, vec
from mypy_extensions import i32, i64

from hfplug.engine.ints import Boxed
from hfplug.engine.lookup.word_map import HEADER, empty_word_map
from hfplug.engine.models.base import Model, Tokens


@final
class WordCensus(Model):
    def __init__(self) -> None:
        self.words = empty_word_map(0)
        self.counts = vec[i64]()

    def encode(self, units: vec[i32], start: i64, end: i64, out: Tokens) -> None:
        word = self.words.setdefault(units, start, end, len(self.counts))
        if word == len(self.counts):
            self.counts = append(self.counts, 0)
        out.push(word, start, end)

    def tally(self, ids_: Boxed, size: int) -> None:
        """The encoder's sink."""
        ids: vec[i32] = ids_
        counts = self.counts
        for index in range(i64(size)):
            counts[i64(ids[index])] += 1

    def spelled(self) -> tuple[vec[i32], vec[i64]]:
        """The code points of the words, end to end in the order of their ids, and their bounds."""
        pool = self.words.pool
        letters = vec[i32]([0] * (pool.size - HEADER * len(self.counts)))
        bounds = vec[i64]([0] * (len(self.counts) + 1))
        for word in range(len(self.counts)):
            start = bounds[word]
            skipped = HEADER * (word + 1)  # a record's header ends with its word's length
            bounds[word + 1] = start + pool.at(start + skipped - 1)
            for at in range(start, bounds[word + 1]):
                letters[at] = pool.items[at + skipped]
        return letters, bounds
