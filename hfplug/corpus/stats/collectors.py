"""A collector takes one tokenizer's batches in order, and sums up their figures."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hfplug.arrays.characters import count_characters
from hfplug.arrays.flat import Int64s, Rows, Texts, bounds_of
from hfplug.core import Core
from hfplug.corpus.documents import DocumentBatch
from hfplug.corpus.read import Part
from hfplug.corpus.stats import aggregator
from hfplug.corpus.stats.aggregator import Aggregator, Label, checked_total
from hfplug.corpus.stats.assistant import Mask
from hfplug.corpus.stats.estimate import Moments
from hfplug.corpus.stats.figures import SIZE_EDGES, Figures
from hfplug.parallel.cores import allowance

MAX_FILES = 200
_SLICE_BYTES = 1 << 19
_WITHOUT_SPECIAL_TOKENS = "`add_special_tokens=False`"


@dataclass(frozen=True)
class StatsOptions:
    add_special_tokens: bool = True
    totals_only: bool = False  # documents, bytes and tokens, for which no id is stored
    share: float | None = None
    seed: int = 0
    max_files: int = MAX_FILES


@dataclass(frozen=True)
class Totals:
    figures: Figures
    moments: Moments = Moments()


class CountCollector:
    def __init__(self, core: Core, chat_core: Core, options: StatsOptions) -> None:
        self._core, self._chat_core, self._options = core, chat_core, options
        self._special_tokens = core.row_template(options.add_special_tokens).special_tokens
        self._by_source: defaultdict[str | None, Counter[str]] = defaultdict(Counter)

    def begin(self, part: Part, label: Label) -> None:
        self._sums = self._by_source[label[0]]

    def add(self, batch: DocumentBatch, first_row: int) -> None:
        nulls = 0 if batch.nulls is None else int(batch.nulls.sum())
        documents = len(batch.texts) - batch.texts.continued - nulls
        if batch.chats:
            tokens = len(
                _chat_rows(self._chat_core, self._options, batch, ~batch.chats.nulls)[0].ids
            )
        else:
            if self._options.add_special_tokens:
                self._core.warn_of_second_start(batch.texts, _WITHOUT_SPECIAL_TOKENS)
            tokens = int(self._core.count(batch.texts).sum()) + documents * self._special_tokens
        self._sums.update(documents=documents, bytes=batch.texts.nbytes, tokens=tokens, nulls=nulls)

    def totals(self) -> Totals:
        parts: dict[Any, Any] = self._by_source
        by_source = {name: Figures(**sums) for name, sums in parts.items() if name is not None}
        return Totals(Figures(**sum(parts.values(), Counter[Any]()), by_source=by_source))


class StatsCollector:
    def __init__(
        self, core: Core, chat_core: Core, options: StatsOptions, id_limit: int, grouped: bool
    ) -> None:
        self._core, self._chat_core = core, chat_core
        self._options = options
        self._new_aggregator = partial(Aggregator, id_limit, grouped)
        self._aggregator = self._new_aggregator()
        self._closed: list[Figures] = []
        self._moments = Moments()
        # A long document comes in pieces. These say whether it is sampled, and sum its pieces.
        self._chosen = np.ones(1, bool)
        self._so_far = np.zeros(3, np.int64)

    def begin(self, part: Part, label: Label) -> None:
        self._file, self._label = part.name, label
        if self._options.share is not None:
            # Seeded by the part alone, so that moving the folder or adding workers changes nothing.
            name = zlib.crc32(os.fsencode(os.path.basename(part.name)))
            self._random = np.random.default_rng([self._options.seed, name, part.size, part.start])

    def add(self, batch: DocumentBatch, first_row: int) -> None:
        texts = batch.texts
        nulls = np.zeros(len(texts), bool) if batch.nulls is None else batch.nulls
        chosen = self._choose(texts)
        records = np.zeros((aggregator.IS_NULL + 1, len(texts)), np.int64)
        records[aggregator.ROW] = np.arange(first_row, first_row + len(texts))
        records[aggregator.BYTES] = np.diff(texts.bounds)
        records[aggregator.IS_NULL] = nulls
        if chosen.any():
            self._encode(batch, records, chosen, chosen & ~nulls)
        if texts.continued or texts.unfinished:
            sums = records[aggregator.BYTES : aggregator.TOKENS + 1, 0]
            sums += self._so_far * texts.continued
            self._so_far = sums
        if not texts.unfinished:
            self._add_records(records, chosen, nulls)
        if self._aggregator.is_full:
            self._closed = [self.totals().figures]
            self._aggregator = self._new_aggregator()

    def _choose(self, texts: Texts) -> Mask:
        if self._options.share is None:
            return np.ones(len(texts), bool)
        if not texts.continued:
            self._chosen = self._random.random(len(texts)) < self._options.share
        return self._chosen

    def _encode(self, batch: DocumentBatch, records: Int64s, chosen: Mask, wanted: Mask) -> None:
        texts, groups, sizes = batch.texts, batch.groups, records[aggregator.BYTES]
        if texts.continued or texts.unfinished:
            sizes = np.array(SIZE_EDGES[-1:])  # only a document of the last bucket comes in pieces
        if groups is not None and not chosen.all():
            groups = groups.filter(chosen)
        cells = records[aggregator.CELL]
        cells[chosen] = self._aggregator.cells_of(self._label, groups, sizes[chosen])
        if not wanted.all():
            texts = _select(texts, wanted)
        encoded: Iterable[tuple[slice, Texts, Rows, Mask | None]]
        if batch.chats:
            encoded = [
                (slice(None), texts, *_chat_rows(self._chat_core, self._options, batch, wanted))
            ]
            records[aggregator.IS_CHAT] = 1
            records[aggregator.IS_UNMASKED, list(batch.chats.unmasked)] = 1
        else:
            if self._options.add_special_tokens:
                self._core.warn_of_second_start(texts, _WITHOUT_SPECIAL_TOKENS)
            template = self._core.row_template(self._options.add_special_tokens)
            encoded = ((s, p, self._core.encode(p, template), None) for s, p in _slices(texts))
        places = np.flatnonzero(wanted)
        for span, piece, rows, mask in encoded:
            self._aggregator.add_tokens(rows, cells[places[span]], mask)
            records[aggregator.CHARACTERS][places[span]] = count_characters(piece)
            records[aggregator.TOKENS][places[span]] = np.diff(rows.bounds)

    def _add_records(self, records: Int64s, chosen: Mask, nulls: Mask) -> None:
        if self._options.share is not None:
            tokens, sizes = records[aggregator.TOKENS], records[aggregator.BYTES]
            self._moments += Moments.of(tokens[chosen], sizes[chosen], sizes[~chosen & ~nulls])
            records = records[:, chosen]
        self._aggregator.add_records(self._file, records)

    def totals(self) -> Totals:
        return Totals(checked_total([*self._closed, self._aggregator.close()]), self._moments)


def _chat_rows(
    core: Core, options: StatsOptions, batch: DocumentBatch, wanted: Mask
) -> tuple[Rows, Mask | None]:
    rows, mask = batch.encoded_chats(core, options.add_special_tokens)
    if wanted.all():
        return rows, mask
    lengths = np.diff(rows.bounds)
    kept = np.repeat(wanted, lengths)
    return Rows(rows.ids[kept], bounds_of(lengths[wanted])), None if mask is None else mask[kept]


def _slices(texts: Texts) -> Iterator[tuple[slice, Texts]]:
    """Runs of rows whose text and ids stay in the CPU's cache, unless other cores are to help."""
    step = _SLICE_BYTES if allowance() == 1 else texts.nbytes + 1
    starts = np.searchsorted(texts.bounds[:-1], np.arange(step, texts.nbytes, step))
    for start, stop in pairwise(sorted({0, *starts.tolist(), len(texts)})):
        yield slice(start, stop), replace(texts, bounds=texts.bounds[start : stop + 1])


def _select(texts: Texts, wanted: Mask) -> Texts:
    sizes = np.diff(texts.bounds)
    data = texts.data[texts.bounds[0] : texts.bounds[-1]]
    if sizes[~wanted].any():
        data = data[np.repeat(wanted, sizes)]
    return replace(texts, data=data, bounds=bounds_of(sizes[wanted]))
