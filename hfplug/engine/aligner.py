"""Tokens with their character offsets and word numbers. Documents run whole, without the cache."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64

from hfplug.engine.ints import Boxed, Ints
from hfplug.engine.models.base import Tokens
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.steps.pieces import PLAIN, SPAN


@final
class Aligned:
    def __init__(self, pipeline: Pipeline, data: bytes, bounds_: Boxed) -> None:
        bounds: vec[i64] = bounds_
        self.tokens = Tokens(True)
        self.words = Ints()
        self.row_ends = Ints()
        self.spellings: dict[int, str] = {}
        self.row_ends.push(0)
        for row in range(len(bounds) - 1):
            self._add_row(pipeline, data, bounds[row], bounds[row + 1])
            self.row_ends.push(self.words.size)

    def _add_row(self, pipeline: Pipeline, data: bytes, start: i64, end: i64) -> None:
        pieces = pipeline.prepare(data, start, end, False)
        text = pieces.text
        tokens = self.tokens
        word: i64 = 0
        for at in range(0, pieces.spans.size, SPAN):
            pipeline.encode_piece(at, tokens)
            is_added = pieces.spans.at(at + 2) != PLAIN
            for index in range(self.words.size, tokens.ids.size):
                first = tokens.starts.at(index)
                last = tokens.ends.at(index)
                if is_added or pipeline.model.is_spelled_as_found(tokens.ids.at(index)):
                    self.spellings[index] = text.string(first, last)
                tokens.starts.put(index, text.origins.at(first))
                tokens.ends.put(index, text.origins.at(last - 1) + 1)
                self.words.push(word)
            word += i64(pieces.spans.at(at) < pieces.spans.at(at + 1))
        pipeline.tidy(end - start)
