"""Stand-ins for `tokenizers.Encoding` that align the text only when something is asked of them."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hfplug.core import Core
from hfplug.engine.layout import PADDING, SECOND, SPECIAL
from hfplug.inputs import as_texts
from hfplug.postprocess.batch import AlignedBatch, mask_of_runs
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences
from hfplug.postprocess.spelling import spell


class DeferredAlignment:
    """What one call encoded, kept so that its rows can be aligned later. None of it changes."""

    __slots__ = ("_batches", "_inputs", "core", "spec")

    def __init__(
        self, core: Core, spec: RowSpec, inputs: Sequence[Sequences | str], batch: object
    ) -> None:
        self.core = core
        self.spec = spec
        self._inputs = inputs
        self._batches = {spec.overflow: batch} if isinstance(batch, AlignedBatch) else {}

    def aligned(self, overflow: bool) -> AlignedBatch:
        if overflow not in self._batches:
            inputs = [Sequences(as_texts([s])) if isinstance(s, str) else s for s in self._inputs]
            self._batches[overflow] = AlignedBatch(self.core, self.spec, inputs, overflow)
        return self._batches[overflow]

    def row(self, index: int) -> "AlignedRow":
        return AlignedRow(self.aligned(self.spec.overflow), index)

    def tokens(self, index: int) -> list[str]:
        text = self._inputs[0]
        tokens = spell(self.core, self.spec, text) if isinstance(text, str) else None
        return self.row(index).tokens() if tokens is None else tokens

    def overflowing(self, index: int) -> list["AlignedRow"]:
        """The other windows of a sample, if row `index` is its first."""
        if self.spec.options.truncation is None:
            return []
        batch = self.aligned(True)
        samples = batch.samples()
        sample = samples[index] if self.spec.overflow else index
        first, end = np.searchsorted(samples, [sample, sample + 1]).tolist()
        if self.spec.overflow and index != first:
            return []
        return [AlignedRow(batch, other) for other in range(first + 1, end)]


class AlignedRow:
    """The attributes of an Encoding, read off one row of a batch."""

    def __init__(self, batch: AlignedBatch, index: int) -> None:
        self._batch = batch
        self._index = index
        self._span = slice(*batch.bounds[index : index + 2].tolist())

    def ids(self) -> Any:
        return self._batch.ids[self._span].tolist()

    def offsets(self) -> Any:
        starts, ends = self._batch.spans()
        return list(zip(starts[self._span].tolist(), ends[self._span].tolist(), strict=True))

    def word_ids(self) -> list[int | None]:
        return [None if word < 0 else word for word in self._batch.words()[self._span].tolist()]

    def sequence_ids(self) -> list[int | None]:
        length = self._span.stop - self._span.start
        ranges = self._sequence_ranges()
        sequences: list[int | None] = [None] * length
        for sequence in range(max(len(ranges), 1)):
            start, end = ranges.get(sequence, (0, length))
            sequences[start:end] = [sequence] * (end - start)
        return sequences

    def tokens(self) -> list[str]:
        batch = self._batch
        padding = batch.spec.options.padding
        spell = batch.core.reference.model.id_to_token
        tokens: list[str] = []
        for role, origin, size in self._runs():
            if role < PADDING:
                found = batch.alignments[role & SECOND]
                ids = enumerate(found.rows.ids[origin : origin + size].tolist(), origin)
                tokens += [found.spellings.get(at) or spell(id_) for at, id_ in ids]
            elif role >= SPECIAL:
                tokens.append(batch.spec.template.specials[role - SPECIAL].token)
            elif padding:
                tokens += [padding.token] * size
        return tokens

    def state(self, overflowing: list["AlignedRow"]) -> dict[str, Any]:
        """The row as `tokenizers` pickles an Encoding."""
        mask = partial(mask_of_runs, self._batch.spec, runs=self._runs())
        return {
            "ids": self.ids(),
            "type_ids": mask("token_type_ids"),
            "tokens": self.tokens(),
            "words": self.word_ids(),
            "offsets": self.offsets(),
            "special_tokens_mask": mask("special_tokens_mask"),
            "attention_mask": mask("attention_mask"),
            "overflowing": [row.state([]) for row in overflowing],
            "sequence_ranges": {
                sequence: {"start": start, "end": end}
                for sequence, (start, end) in self._sequence_ranges().items()
            },
        }

    def _sequence_ranges(self) -> dict[int, tuple[int, int]]:
        spec = self._batch.spec
        ranges = {}
        at = 0
        for role, _, size in self._runs():
            if role < PADDING and (
                spec.template.marks_sequences or (spec.paired and role <= SECOND)
            ):
                ranges[role & SECOND] = (at, at + size)
            at += size
        return ranges

    def _runs(self) -> list[tuple[int, int, int]]:
        layout = self._batch.layout
        roles, origins, sizes = layout.roles, layout.origins, layout.sizes
        count = len(layout.slots)
        runs = range(self._index * count, (self._index + 1) * count)
        return [(roles[run], origins[run], sizes[run]) for run in runs]


class LazyEncoding:
    """Answers the common questions from buffers, and becomes a real Encoding for all others."""

    __slots__ = ("_alignment", "_index", "_real")

    def __init__(self, alignment: DeferredAlignment, index: int) -> None:
        self._alignment = alignment
        self._index = index
        self._real: Any = None

    def origin(self) -> tuple[Core, RowSpec]:
        """What encoded this row."""
        return self._alignment.core, self._alignment.spec

    @property
    def tokens(self) -> Any:
        return self._alignment.tokens(self._index) if self._real is None else self._real.tokens

    @property
    def n_sequences(self) -> Any:
        if self._real is None and self._index == 0:  # each new BatchEncoding asks this
            return 1 + self._alignment.spec.paired
        return self._realize().n_sequences

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._real is None and name in ("ids", "offsets", "word_ids", "sequence_ids"):
            return getattr(self._alignment.row(self._index), name)()
        return getattr(self._realize(), name)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return repr(self._realize())

    def __reduce__(self) -> tuple[Any, ...]:
        real = self._realize()
        return type(real), (), real.__getstate__()

    def _realize(self) -> Any:
        if self._real is None:
            from tokenizers import Encoding

            state = self._alignment.row(self._index).state(self._alignment.overflowing(self._index))
            real = Encoding()
            real.__setstate__(json.dumps(state).encode())
            self._real = real
        return self._real
