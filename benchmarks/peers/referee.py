"""Decide whose ids are wrong, with as little work for the slow reference as will do."""

import json
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.harness import stride_for
from benchmarks.peers.contenders import OURS, Tokenizers
from benchmarks.peers.corpus import Corpus, cache_key
from benchmarks.peers.measuring import checksums

SAMPLE_MEGABYTES = 4
DISPUTES_HEARD = 20  # for each answer, the shortest documents first


@lru_cache(1)
def _reference(tokenizer: Path) -> Tokenizers:
    return Tokenizers(str(tokenizer), 1)


class Referee:
    """The reference judges a sample, and what is disputed. Its verdicts are kept in a file."""

    def __init__(self, tokenizer: Path, corpus: Corpus) -> None:
        self._tokenizer = tokenizer
        self._texts = corpus.texts
        self._file = corpus.file.with_suffix(f".{cache_key(tokenizer)}.json")
        known = json.loads(self._file.read_text()) if self._file.exists() else {}
        self._truth = {int(row): truth for row, truth in known.items()}  # checksum and count
        self._learn(range(0, len(self._texts), stride_for(self._texts, SAMPLE_MEGABYTES)))

    def wrong(self, answers: dict[str, tuple[int, list[int]]], counts: bool) -> set[str]:
        """Who is wrong, given each one's stride and its checksums or counts."""
        given = {
            name: dict(zip(count(0, stride), digests))
            for name, (stride, digests) in answers.items()
        }
        ours = given.get(OURS, {})
        for rows in given.values():
            disputed = [row for row, digest in rows.items() if ours.get(row, digest) != digest]
            disputed.sort(key=lambda row: self._texts[row].as_buffer().size)
            self._learn(disputed[:DISPUTES_HEARD])
        return {
            name
            for name, rows in given.items()
            if any(row in rows and rows[row] != truth[counts] for row, truth in self._truth.items())
        }

    def _learn(self, wanted: Iterable[int]) -> None:
        if rows := [row for row in wanted if row not in self._truth]:
            reference = _reference(self._tokenizer)
            flat = reference.flatten(reference.encode(self._texts.take(rows).to_pylist()))
            truths = zip(checksums(flat), np.diff(flat[1]).tolist(), strict=True)
            self._truth.update(zip(rows, truths, strict=True))
            self._file.write_text(json.dumps(self._truth))
