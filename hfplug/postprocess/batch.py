"""The one place that applies special tokens, truncation and padding.

`EncodedBatch` is the general way: it lays out bare rows, and reads every column off that layout.
The engine's row template and the short sample are special cases, which tests hold equal to it.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64
from numpy.typing import NDArray

from hfplug.arrays.flat import Alignment, Int32s, Int64s, Rows, RowTemplate, bounds_of
from hfplug.core import Core
from hfplug.engine.layout import LONGEST_FIRST, PADDING, Layout
from hfplug.parallel.batch.pending import Pending
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences
from hfplug.postprocess.trimming import count_spaces, trim

PER_ROW = ("length", "overflow_to_sample_mapping")  # other columns have a value for each token

_LARGEST_CONSTANT = 1 << 24
_constants: dict[tuple[int, np.dtype[Any]], NDArray[Any]] = {}


class EncodedBatch:
    """Row i of `ids`, and of every other column of tokens, lies between `bounds[i:i + 2]`."""

    def __init__(self, spec: RowSpec, bare: Sequence[Rows], overflow: bool = False) -> None:
        self.spec = spec
        self.layout = _lay_out(spec, [rows.bounds for rows in bare], overflow)
        self.bounds = bounds_of(view(self.layout.lengths))
        # Whether the rows are the bare ones, so that nothing need be copied.
        adds = spec.paired or spec.template.specials or spec.options.padding
        self._is_bare = not adds and np.array_equal(self.bounds, bare[0].bounds)
        self.ids = self.gather([rows.ids for rows in bare], spec.fill_ids)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def gather(self, bare: Sequence[Int32s], fill: int | list[int]) -> Int32s:
        """Arrange a value for each bare token as the ids are. Others get `fill`, or its role's."""
        if self._is_bare:
            return bare[0]
        fills = [fill] * len(self.spec.fill_ids) if isinstance(fill, int) else fill
        second = vec[i32](bare[1]) if self.spec.paired else vec[i32]()
        column: Any = self.layout.gather(vec[i32](bare[0]), second, vec[i32](fills))
        return np.frombuffer(column, np.int32)

    def column(self, name: str) -> NDArray[Any]:
        """The values of any column of transformers, end to end."""
        if name == "input_ids":
            return self.ids
        if name == "length":
            return np.diff(self.bounds)
        if name == "overflow_to_sample_mapping":
            return self.samples()
        if name == "offset_mapping":
            return np.stack(self.spans(), axis=1, dtype=np.int64)
        return self.mask(name)

    def mask(self, name: str) -> NDArray[Any]:
        """The attention mask, the special-tokens mask or the type ids."""
        return np.repeat(self.spec.masks[name][view(self.layout.roles)], view(self.layout.sizes))

    def samples(self) -> Int64s:
        """The input that each row came from."""
        return view(self.layout.samples)

    def spans(self) -> tuple[Int32s, Int32s]:
        raise NotImplementedError("only an AlignedBatch has offsets")


class TemplatedBatch(EncodedBatch):
    """The usual case: the engine wrote finished rows, and most columns need no layout."""

    def __init__(self, spec: RowSpec, rows: Rows) -> None:
        self.spec, self.ids, self.bounds = spec, rows.ids, rows.bounds

    def mask(self, name: str) -> NDArray[Any]:
        if name in self.spec.uniform:
            return _constant(len(self.ids), self.spec.uniform[name], self.spec.masks[name].dtype)
        specials = len(self.spec.template.specials) * np.arange(len(self.bounds))
        self.layout = _lay_out(self.spec, [self.bounds - specials], False)
        return super().mask(name)

    def samples(self) -> Int64s:
        return np.arange(len(self), dtype=np.int64)


class AlignedBatch(EncodedBatch):
    """A batch that also knows where each token stood in its text."""

    def __init__(
        self,
        core: Core,
        spec: RowSpec,
        inputs: Sequence[Sequences | Alignment],
        overflow: bool,
    ) -> None:
        self.core = core
        self.alignments = [s if isinstance(s, Alignment) else s.align(core) for s in inputs]
        super().__init__(spec, [found.rows for found in self.alignments], overflow)
        self._spans: tuple[Int32s, Int32s] | None = None
        self._words: Int32s | None = None

    def words(self) -> Int32s:
        """Each token's word, or -1."""
        if self._words is None:
            self._words = self.gather([found.words for found in self.alignments], -1)
        return self._words

    def spans(self) -> tuple[Int32s, Int32s]:
        """Each token's first character, and the one after its last."""
        if self._spans is None:
            spans = self._gather_two([(found.starts, found.ends) for found in self.alignments])
            self._spans = self._trim(spans) if self.spec.template.trims else spans
        return self._spans

    def _trim(self, spans: tuple[Int32s, Int32s]) -> tuple[Int32s, Int32s]:
        spaces = self._gather_two([count_spaces(self.core, found) for found in self.alignments])
        sizes = view(self.layout.sizes)
        window_starts = bounds_of(sizes)[:-1][(view(self.layout.roles) < PADDING) & (sizes > 0)]
        for add_prefix_space in self.spec.template.trims:
            spans = trim(spans, spaces, window_starts, add_prefix_space)
        return spans

    def _gather_two(self, bare: list[tuple[Int32s, Int32s]]) -> tuple[Int32s, Int32s]:
        one, other = zip(*bare, strict=True)
        return self.gather(one, 0), self.gather(other, 0)


def encode_batch(core: Core, spec: RowSpec, inputs: Sequence[Sequences]) -> EncodedBatch:
    """Encode texts, and their pairs if any, by the cheapest way that yields the columns."""
    if spec.offsets:
        return AlignedBatch(core, spec, inputs, spec.overflow)
    if spec.row_template and not spec.options.padding and inputs[0].word_bounds is None:
        return TemplatedBatch(spec, inputs[0].encode(core, spec.row_template))
    return EncodedBatch(spec, _encode_enough(core, spec, inputs), spec.overflow)


def submit_batch(core: Core, spec: RowSpec, inputs: Sequence[Sequences]) -> Pending[EncodedBatch]:
    """As `encode_batch`, but workers may finish a batch of single texts after it returns."""
    texts, scheduler = inputs[0].texts, core.scheduler
    if spec.may_fail or spec.overflow or inputs[0].word_bounds is not None or inputs[0].check:
        return Pending.of(encode_batch(core, spec, inputs))
    if spec.offsets:
        aligned = scheduler.submit_align(texts)
        return aligned.then(lambda found: AlignedBatch(core, spec, [found], False))
    if spec.row_template and not spec.options.padding:
        return scheduler.submit_encode(texts, spec.row_template).then(partial(TemplatedBatch, spec))
    limit = spec.truncator.budget + 1 if spec.stops_early else None
    bare = scheduler.submit_encode(texts, RowTemplate(limit=limit))
    return bare.then(lambda rows: EncodedBatch(spec, [rows]))


def encode_short(core: Core, spec: RowSpec, texts: Sequence[str]) -> dict[str, list[int]]:
    """One short text or pair, straight to lists, with neither offsets nor overflow."""
    encode = core.backend.encode_one
    if spec.is_plain and spec.row_template:
        ids = encode(texts[0].encode(), spec.row_template)
        row = {"input_ids": ids}
        for name in spec.options.columns[1:]:
            row[name] = [len(ids)] if name == "length" else [spec.uniform[name]] * len(ids)
        return row

    bare = [encode(text.encode()) for text in texts]
    layout = _lay_out(spec, [(0, len(ids)) for ids in bare], False)
    runs = list(zip(layout.roles, layout.origins, layout.sizes, strict=True))
    ids = []
    for role, at, size in runs:
        ids += bare[role][at : at + size] if role < PADDING else [spec.fill_ids[role]] * size
    row = {"input_ids": ids}
    for name in spec.options.columns[1:]:
        row[name] = [len(ids)] if name == "length" else mask_of_runs(spec, name, runs)
    return row


def mask_of_runs(spec: RowSpec, name: str, runs: list[tuple[int, int, int]]) -> list[int]:
    """One row's mask, from the role, origin and size of each of its runs."""
    values = spec.masks[name].tolist()
    mask: list[int] = []
    for role, _, size in runs:
        mask += [values[role]] * size
    return mask


def _encode_enough(core: Core, spec: RowSpec, inputs: Sequence[Sequences]) -> list[Rows]:
    budget = spec.truncator.budget
    if spec.stops_early:
        # One token past the budget shows that a text is too long.
        bare = [sequences.encode(core, RowTemplate(limit=budget + 1)) for sequences in inputs]
        if not (spec.paired and spec.truncator.strategy == LONGEST_FIRST and budget % 2):
            return bare
        # An odd slot goes to the longer text, which is unknown if both were stopped.
        first, second = (np.diff(rows.bounds) > budget for rows in bare)
        if not (first & second).any():
            return bare
    return [sequences.encode(core) for sequences in inputs]


def _lay_out(spec: RowSpec, bounds: Sequence[Iterable[int]], overflow: bool) -> Layout:
    second = vec[i64](bounds[1]) if spec.paired else vec[i64]()
    layout = Layout(spec.slots, spec.truncator, vec[i64](bounds[0]), second, overflow)
    if spec.options.padding:
        layout.pad(spec.options.padding.target(layout.longest))
    return layout


def _constant(size: int, value: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read-only. All but the largest batches share one array, which saves fresh pages."""
    if size > _LARGEST_CONSTANT:
        return np.full(size, value, dtype)
    values = _constants.get((value, dtype))
    if values is None or len(values) < size:
        values = _constants[value, dtype] = np.full(size + size // 4, value, dtype)
        values.flags.writeable = False
    return values[:size]


def view(values: Any) -> Int64s:
    return np.frombuffer(values, np.int64)
