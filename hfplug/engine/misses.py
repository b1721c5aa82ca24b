"""The chunks that the cache lacks. They are gathered, and then encoded together."""

from typing import Final, final

from mypy_extensions import i32, i64

from hfplug.engine.cache import CLAIMS, LONGEST_CHUNK, SHORT, Cache
from hfplug.engine.ints import Ints, zeros
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline

FIELDS: Final = 3
RECENT_MASK: Final = (1 << 12) - 1


@final
class Misses:
    """The ids of miss i are `tokens.ids[bounds[i]:bounds[i + 1]]`, once they are encoded."""

    def __init__(self, pipeline: Pipeline, cache: Cache) -> None:
        self.pipeline = pipeline
        self.cache = cache
        self.chunks = Ints()  # each one's start and end, and whether it opens a document
        self.recent = zeros(RECENT_MASK + 1)  # by a chunk's hash, the miss that it may repeat
        self.piece_ends = Ints()  # where each one's pieces end in the queue
        self.tokens = Tokens(False)
        self.bounds = Ints()

    def clear(self) -> None:
        self.chunks.size = 0
        self.tokens.ids.release()
        self.tokens.bounds.release()

    def count(self) -> i64:
        return self.chunks.size // FIELDS

    def is_full(self) -> bool:
        return self.count() == CLAIMS

    def add(self, text: bytes, start: i64, end: i64, opening: bool) -> i64:
        """The number of the chunk that the cache has just failed to fetch."""
        chunks = self.chunks
        place = self.cache.key_hash & RECENT_MASK
        miss = i64(self.recent[place])
        if miss < self.count() and self._repeats(miss, text, start, end):
            return miss
        miss = self.count()
        self.recent[place] = i32(miss)
        self.cache.claim(miss)
        chunks.push(start)
        chunks.push(end)
        chunks.push(i64(opening))
        return miss

    def encode(self, text: bytes) -> None:
        chunks = self.chunks
        pipeline = self.pipeline
        bounds = self.bounds
        pipeline.queue.clear()
        bounds.size = self.piece_ends.size = 0
        for at in range(0, chunks.size, FIELDS):
            pipeline.enqueue(text, chunks.at(at), chunks.at(at + 1), chunks.at(at + 2) == 0)
            self.piece_ends.push(pipeline.queue.size())
        pipeline.encode_queue(self.tokens)
        self.cache.touch_claims(self.count())
        bounds.push(0)
        for miss in range(self.count()):
            last = self.tokens.bounds.at(self.piece_ends.at(miss))
            bounds.push(last)
            start = chunks.at(FIELDS * miss)
            end = chunks.at(FIELDS * miss + 1)
            self.cache.store(miss, text, start, end, self.tokens.ids.items, bounds.at(miss), last)
        pipeline.tidy(len(text))

    def _repeats(self, miss: i64, text: bytes, start: i64, end: i64) -> bool:
        if end - start > LONGEST_CHUNK or not self.cache.has_claimed(miss):
            return False
        first = self.chunks.at(FIELDS * miss)
        # The key of a long chunk holds its size, but only a hash of its text.
        return end - start <= SHORT or text[first : first + end - start] == text[start:end]
