"""The chunks that the cache lacks. They are gathered, and then encoded together."""

from mypy_extensions import i64

from hfplug.engine.cache import Cache
from hfplug.engine.ints import Ints
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline


class Misses:
    """The ids of miss i are `tokens.ids[bounds[i]:bounds[i + 1]]`, once they are encoded."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.starts = Ints()
        self.ends = Ints()
        self.openings = Ints()  # whether each one opens a document
        self.tokens = Tokens(False)
        self.bounds = Ints()

    def add(self, start: i64, end: i64, opening: bool) -> None:
        self.starts.push(start)
        self.ends.push(end)
        self.openings.push(i64(opening))

    def encode(self, text: bytes) -> None:
        pipeline = self.pipeline
        bounds = self.bounds
        pipeline.queue.clear()
        bounds.size = 0
        bounds.push(0)
        for miss in range(self.starts.size):
            continued = self.openings.at(miss) == 0
            pipeline.enqueue_chunk(text, self.starts.at(miss), self.ends.at(miss), continued)
            bounds.push(pipeline.queue.size())
        pipeline.encode_queue(self.tokens)
        for index in range(bounds.size):  # from pieces to their ids
            bounds.put(index, self.tokens.bounds.at(bounds.at(index)))
        pipeline.tidy(len(text))

    def move_to(self, cache: Cache) -> None:
        cache.settle(self.tokens.ids.items, self.bounds.items)
        self.starts.size = self.ends.size = self.openings.size = 0
        self.tokens.release()
