"""Decide whose ids are wrong, with as little work for the slow reference as will do."""

import numpy as np
import pyarrow as pa

from benchmarks.peers.contenders import Tokenizers
from benchmarks.peers.measuring import checksums

DISPUTES_HEARD = 4  # for each answer, the shortest documents first


class Referee:
    """For one tokenizer and corpus. The reference judges a sample, and what is disputed."""

    def __init__(self, reference: Tokenizers, texts: pa.Array, sample_stride: int) -> None:
        self._reference = reference
        self._texts = texts
        self._truth: dict[int, tuple[int, int]] = {}  # document -> checksum, count
        self._learn(list(range(0, len(texts), sample_stride)))

    def wrong(self, answers: dict[str, tuple[int, list[int]]], counts: bool = False) -> set[str]:
        """Who is wrong, given each one's stride and its checksums or counts."""
        given = {
            name: dict(zip(range(0, len(self._texts), stride), digests, strict=True))
            for name, (stride, digests) in answers.items()
        }
        fullest = max(given.values(), key=len, default={})
        for rows in given.values():
            disputed = [row for row, digest in rows.items() if fullest.get(row, digest) != digest]
            disputed.sort(key=lambda row: self._texts[row].as_buffer().size)
            self._learn(disputed[:DISPUTES_HEARD])
        return {
            name
            for name, rows in given.items()
            if any(row in rows and rows[row] != truth[counts] for row, truth in self._truth.items())
        }

    def _learn(self, rows: list[int]) -> None:
        rows = [row for row in rows if row not in self._truth]
        encoded = self._reference.encode([self._texts[row].as_py() for row in rows])
        flat = self._reference.flatten(encoded)
        truths = zip(checksums(flat), np.diff(flat[1]).tolist(), strict=True)
        self._truth.update(zip(rows, truths, strict=True))
