"""Find the documents that one source of a mix trains on, though another holds them out.

A hash of the text decides the side, so outputs with the same `validation=` agree, and nothing is
read. Otherwise documents are compared by their ids.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from hfplug.corpus.write.job import TaskRunner
from hfplug.corpus.write.stored import Piece, StoredOutput
from hfplug.corpus.write.tokens import Flags
from hfplug.parallel.tasks.progress import report_progress


@dataclass(frozen=True)
class HeldOut:
    hashes: NDArray[np.uint64]  # sorted
    eos_id: int | None  # that the mix ends every document with
    sources: frozenset[str]  # whose training documents may be among them

    @classmethod
    def of(cls, outputs: list[StoredOutput], eos_id: int | None, runner: TaskRunner) -> "HeldOut":
        sources = frozenset(
            str(output.storage)
            for output in outputs
            if any(_may_train_on(output, other) for other in outputs if other is not output)
        )
        pieces = [p for output in outputs if sources for p in output.pieces() if p.held_out]
        total = sum(piece.tokens for piece in pieces)
        hashes = runner.run("Comparing", total, partial(_hashed, eos_id), pieces)
        return cls(np.sort(np.concatenate([np.zeros(0, np.uint64), *hashes])), eos_id, sources)

    def concerns(self, piece: Piece) -> bool:
        return not piece.held_out and str(piece.storage) in self.sources

    def found_in(self, piece: Piece) -> Flags:
        """For each of its documents, whether it is held out."""
        own = _hashes(self.eos_id, piece)
        return self.hashes.searchsorted(own) < self.hashes.searchsorted(own, "right")


def _may_train_on(output: StoredOutput, other: StoredOutput) -> bool:
    # A mix records the largest share among its sources.
    share = 0 if output.manifest.is_mix else output.manifest.options.get("validation", 0)
    return bool(share < other.held_out_share)


def _hashed(eos_id: int | None, piece: Piece) -> NDArray[np.uint64]:
    hashes = _hashes(eos_id, piece)
    report_progress(piece.tokens)
    return hashes


def _hashes(eos_id: int | None, piece: Piece) -> NDArray[np.uint64]:
    def each() -> Iterator[int]:
        for batch in piece.read():
            rows = (batch if eos_id is None else batch.ending_with(eos_id)).rows
            ids = np.ascontiguousarray(rows.ids, np.int32).data
            for start, stop in pairwise(rows.bounds.tolist()):
                yield xxhash.xxh3_64_intdigest(ids[start:stop])

    return np.fromiter(each(), np.uint64)
