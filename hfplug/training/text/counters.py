"""Count the words of a pipeline in one process, and add up the counts of several."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from librt.vecs import vec
from mypy_extensions import u64

from hfplug.arrays.flat import BARE, Int32s, Int64s, Texts, bounds_of
from hfplug.backends.loading import load_tables
from hfplug.backends.native import Engine, NativeBackend
from hfplug.engine.training.word_census import WordCensus
from hfplug.spec.source import Source

_CACHE_BUCKETS = 1 << 19  # at most 20 MB
_LETTER_BYTES = 4


@dataclass(frozen=True)
class Words:
    """Word i has the code points `letters[bounds[i]:bounds[i + 1]]`, and is never empty."""

    letters: Int32s
    bounds: Int64s
    counts: Int64s

    def __len__(self) -> int:
        return len(self.counts)


class NativeCounter(NativeBackend):
    def __init__(self, source: Source) -> None:
        self._census = WordCensus()
        tables = replace(load_tables(source), seeds=vec[u64]())  # their ids are not the census's
        super().__init__(tables, _CACHE_BUCKETS)

    def _new_engine(self) -> Engine:
        engine = super()._new_engine()
        engine.encoder.pipeline.model = self._census
        return engine

    def add(self, texts: Texts) -> None:
        self._run(texts, BARE, self._census.tally)

    def words(self) -> Words:
        letters, bounds = self._census.spelled()
        counts = np.asarray(self._census.counts, np.int64)
        return Words(np.asarray(letters, np.int32), np.asarray(bounds, np.int64), counts)


class FallbackCounter:
    def __init__(self, source: Source) -> None:
        self._reference = source.reference()
        self._counts: Counter[str] = Counter()

    def add(self, texts: Texts) -> None:
        normalizer, pre_tokenizer = self._reference.normalizer, self._reference.pre_tokenizer
        for text in texts.strings():
            if normalizer is not None:
                text = normalizer.normalize_str(text)
            pieces = [(text, 0)] if pre_tokenizer is None else pre_tokenizer.pre_tokenize_str(text)
            self._counts.update(word for word, _ in pieces if word)

    def words(self) -> Words:
        letters = np.frombuffer("".join(self._counts).encode("utf-32-le"), "<i4")
        counts = np.fromiter(self._counts.values(), np.int64)
        return Words(letters, bounds_of(map(len, self._counts)), counts)


def add_up(tables: list[Words]) -> Words:
    """One table, in which each word has the sum of its counts."""
    tables = [words for words in tables if len(words)] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    encoded = pa.concat_arrays([_as_arrow(words) for words in tables]).dictionary_encode()
    totals = np.zeros(len(encoded.dictionary), np.int64)
    places = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    np.add.at(totals, places, np.concatenate([words.counts for words in tables]))
    _, offsets, data = encoded.dictionary.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(totals) + 1) // _LETTER_BYTES
    return Words(np.frombuffer(data, np.int32, bounds[-1]), bounds, totals)


def _as_arrow(words: Words) -> Any:
    buffers = [None, pa.py_buffer(words.bounds * _LETTER_BYTES), pa.py_buffer(words.letters)]
    return pa.Array.from_buffers(pa.large_binary(), len(words), buffers)
