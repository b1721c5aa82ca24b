"""Count the distinct pieces that the steps give, for training."""

from typing import final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i32, i64

from hfplug.engine import utf8
from hfplug.engine.ints import Ints
from hfplug.engine.lookup.word_map import HEADER, empty_word_map
from hfplug.engine.models.base import load_bytes
from hfplug.engine.pipeline import Pipeline
from hfplug.engine.steps.pieces import SPAN


@final
class WordCounts:
    def __init__(self) -> None:
        self.words = empty_word_map(0)  # gives an index into `counts`
        self.counts = vec[i64]()

    def add(self, pipeline: Pipeline, data: bytes, bounds: vec[i64], continued: bool) -> None:
        for row in range(len(bounds) - 1):
            pieces = pipeline.prepare(data, bounds[row], bounds[row + 1], continued and row == 0)
            spans = pieces.spans
            for at in range(0, spans.size, SPAN):
                if spans.at(at) < spans.at(at + 1):
                    self._count(pieces.text.chars.items, spans.at(at), spans.at(at + 1))
            pipeline.tidy(bounds[row + 1] - bounds[row])

    def _count(self, chars: vec[i32], start: i64, end: i64) -> None:
        word = self.words.setdefault(chars, start, end, len(self.counts))
        if word == len(self.counts):
            self.counts = append(self.counts, 0)
        self.counts[word] += 1

    def spell(self, alphabet: vec[i32]) -> tuple[bytes, vec[i64]]:
        """The words as UTF-8, and their bounds. An alphabet gives a character for each byte."""
        pool = self.words.pool
        text = BytesWriter()
        bounds = vec[i64]([0])
        raw = Ints()
        spelled = Ints()
        record: i64 = 0
        while record < pool.size:
            start = record + HEADER
            record = start + pool.at(record + 1)
            load_bytes(pool.items, start, record, raw)
            spelled.size = 0
            for index in range(raw.size):
                if len(alphabet) > 0:
                    utf8.push_bytes(i64(alphabet[raw.at(index)]), spelled)
                else:
                    spelled.push(raw.at(index))
            for index in range(spelled.size):
                text.append(spelled.at(index))
            bounds = append(bounds, len(text))
        return text.getvalue(), bounds
