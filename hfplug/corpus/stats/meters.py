"""A meter takes one tokenizer's batches in order, and gives a reading that adds up."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s, Texts, bounds_of
from hfplug.core import Core
from hfplug.corpus.read import Batch, Part
from hfplug.corpus.stats import ledger
from hfplug.corpus.stats.estimate import Moments
from hfplug.corpus.stats.ledger import Ledger, check_groups, count_characters
from hfplug.corpus.stats.stats import SIZE_EDGES, Stats, total
from hfplug.parallel.cores import allowance

_SLICE_BYTES = 1 << 19


@dataclass(frozen=True)
class Settings:
    add_special_tokens: bool = True
    totals_only: bool = False  # documents, bytes and tokens, for which no id is stored
    share: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Reading:
    stats: Stats
    moments: Moments = Moments()


class CountMeter:
    def __init__(self, core: Core, settings: Settings) -> None:
        row_template = core.row_template(settings.add_special_tokens)
        self._core = core
        self._special_tokens = len(row_template.prefix) + len(row_template.suffix)
        self._documents = self._bytes = self._tokens = self._nulls = 0

    def begin(self, part: Part, label: str) -> None:
        pass

    def add(self, batch: Batch, first_row: int) -> None:
        nulls = 0 if batch.nulls is None else int(batch.nulls.sum())
        documents = len(batch.texts) - batch.texts.continued - nulls
        self._nulls += nulls
        self._documents += documents
        self._bytes += batch.texts.nbytes
        self._tokens += int(self._core.count(batch.texts).sum())
        self._tokens += 0 if batch.templated else documents * self._special_tokens

    def reading(self) -> Reading:
        return Reading(Stats(self._documents, self._bytes, tokens=self._tokens, nulls=self._nulls))


class StatsMeter:
    def __init__(self, core: Core, settings: Settings, id_limit: int, grouped: bool) -> None:
        self._core = core
        self._settings = settings
        self._new_ledger = partial(Ledger, id_limit, grouped)
        self._ledger = self._new_ledger()
        self._closed: list[Stats] = []
        self._moments = Moments()
        # Of a long document: whether it is in the sample, and the sums of its pieces so far.
        self._chosen = np.ones(1, bool)
        self._so_far = np.zeros(3, np.int64)

    def begin(self, part: Part, label: str) -> None:
        self._file, self._label = part.name, label
        if self._settings.share is not None:
            # The draws depend on the part alone, not on its folder or on who reads it.
            name = zlib.crc32(os.fsencode(os.path.basename(part.name)))
            self._random = np.random.default_rng([self._settings.seed, name, part.size, part.start])

    def add(self, batch: Batch, first_row: int) -> None:
        texts = batch.texts
        nulls = np.zeros(len(texts), bool) if batch.nulls is None else batch.nulls
        chosen = self._choose(texts)
        notes = np.zeros((ledger.IS_NULL + 1, len(texts)), np.int64)
        notes[ledger.ROW] = np.arange(first_row, first_row + len(texts))
        notes[ledger.BYTES] = np.diff(texts.bounds)
        notes[ledger.IS_NULL] = nulls
        if chosen.any():
            self._encode(batch, notes, chosen, chosen & ~nulls)
        if texts.continued or texts.unfinished:
            sums = notes[ledger.BYTES : ledger.TOKENS + 1, 0]
            sums += self._so_far * texts.continued
            self._so_far = sums
        if not texts.unfinished:
            self._note(notes, chosen, nulls)
        if self._ledger.is_full:
            self._closed = [self.reading().stats]
            self._ledger = self._new_ledger()

    def _choose(self, texts: Texts) -> NDArray[np.bool_]:
        if self._settings.share is None:
            return np.ones(len(texts), bool)
        if not texts.continued:
            self._chosen = self._random.random(len(texts)) < self._settings.share
        return self._chosen

    def _encode(
        self, batch: Batch, notes: Int64s, chosen: NDArray[np.bool_], wanted: NDArray[np.bool_]
    ) -> None:
        texts, groups, sizes = batch.texts, batch.groups, notes[ledger.BYTES]
        if texts.continued or texts.unfinished:
            sizes = np.array(SIZE_EDGES[-1:])  # only a document of the last bucket comes in pieces
        if groups is not None and not chosen.all():
            groups = groups.filter(chosen)
        notes[ledger.CELL][chosen] = self._ledger.cells_of(self._label, groups, sizes[chosen])
        if not wanted.all():
            texts = _select(texts, wanted)
        row_template = self._core.row_template(
            self._settings.add_special_tokens and not batch.templated
        )
        places = np.flatnonzero(wanted)
        for span, piece in _slices(texts):
            rows = self._core.encode(piece, row_template)
            self._ledger.note_tokens(rows, notes[ledger.CELL][places[span]])
            notes[ledger.CHARACTERS][places[span]] = count_characters(piece)
            notes[ledger.TOKENS][places[span]] = np.diff(rows.bounds)

    def _note(self, notes: Int64s, chosen: NDArray[np.bool_], nulls: NDArray[np.bool_]) -> None:
        if self._settings.share is not None:
            left_out = notes[ledger.BYTES][~chosen & ~nulls]
            notes = notes[:, chosen]
            self._moments += Moments.of(notes[ledger.TOKENS], notes[ledger.BYTES], left_out)
        self._ledger.note_records(self._file, notes)

    def reading(self) -> Reading:
        stats = total([*self._closed, self._ledger.close()])
        check_groups(len(stats.by_group))
        return Reading(stats, self._moments)


def _slices(texts: Texts) -> Iterator[tuple[slice, Texts]]:
    """Runs of rows whose text and ids stay in the CPU's cache, unless other cores are to help."""
    step = _SLICE_BYTES if allowance() == 1 else texts.nbytes + 1
    starts = np.searchsorted(texts.bounds[:-1], np.arange(step, texts.nbytes, step))
    for start, stop in pairwise(sorted({0, *starts.tolist(), len(texts)})):
        yield slice(start, stop), replace(texts, bounds=texts.bounds[start : stop + 1])


def _select(texts: Texts, wanted: NDArray[np.bool_]) -> Texts:
    sizes = np.diff(texts.bounds)
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    if sizes[~wanted].any():
        data = data[np.repeat(wanted, sizes)]
    return replace(texts, data=data, bounds=bounds_of(sizes[wanted]))
