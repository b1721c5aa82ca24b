"""The chunks that the cache lacks. They are gathered, and then encoded together."""

from typing import Final

from librt.strings import read_u64_le
from mypy_extensions import i32, i64

from hfplug.engine.cache import LONGEST_CHUNK, Cache
from hfplug.engine.chunks import padding_from
from hfplug.engine.ints import Ints, zeros
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline

RECENT_MASK: Final = (1 << 12) - 1


class Misses:
    """The ids of miss i are `tokens.ids[bounds[i]:bounds[i + 1]]`, once they are encoded."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.starts = Ints()
        self.ends = Ints()
        self.openings = Ints()  # whether each one opens a document
        self.hashes = Ints()
        self.recent = zeros(RECENT_MASK + 1)  # by a chunk's hash, the miss that it may repeat
        self.tokens = Tokens(False)
        self.bounds = Ints()

    def add(self, text: bytes, start: i64, end: i64, opening: bool, code: i64) -> i64:
        """The number of the miss. `code` is the cache's hash of the chunk."""
        place = code >> 3 & RECENT_MASK
        miss = i64(self.recent[place])
        if miss < self.starts.size and self._repeats(miss, text, start, end, opening):
            return miss
        self.recent[place] = i32(self.starts.size)
        self.starts.push(start)
        self.ends.push(end)
        self.hashes.push(code)
        self.openings.push(i64(opening))
        return self.starts.size - 1

    def encode(self, text: bytes) -> None:
        pipeline = self.pipeline
        bounds = self.bounds
        pipeline.queue.clear()
        bounds.size = 0
        bounds.push(0)
        for miss in range(self.starts.size):
            continued = self.openings.at(miss) == 0
            pipeline.enqueue(text, self.starts.at(miss), self.ends.at(miss), continued)
            bounds.push(pipeline.queue.size())
        pipeline.encode_queue(self.tokens)
        for index in range(bounds.size):  # from pieces to their ids
            bounds.put(index, self.tokens.bounds.at(bounds.at(index)))
        pipeline.tidy(len(text))

    def move_to(self, cache: Cache, text: bytes) -> None:
        ids = self.tokens.ids.items
        cache.touch_buckets(self.hashes.items, self.hashes.size)
        for miss in range(self.starts.size):
            first, last = self.bounds.at(miss), self.bounds.at(miss + 1)
            opening = self.openings.at(miss) != 0
            cache.store(text, self.starts.at(miss), self.ends.at(miss), opening, ids, first, last)
        self.starts.size = self.ends.size = self.openings.size = self.hashes.size = 0
        self.tokens.release()

    def _repeats(self, miss: i64, text: bytes, start: i64, end: i64, opening: bool) -> bool:
        other = self.starts.at(miss)
        size = end - start
        if self.ends.at(miss) - other != size or self.openings.at(miss) != i64(opening):
            return False
        for at in range(0, min(size, LONGEST_CHUNK), 8):
            difference = read_u64_le(text, start + at) ^ read_u64_le(text, other + at)
            if difference | padding_from(size - at) != padding_from(size - at):
                return False
        return size <= LONGEST_CHUNK
