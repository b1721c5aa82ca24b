"""A batch of model inputs on flat buffers. Lists, tensors and Arrow are all made from it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64
from numpy.typing import NDArray

from hfplug.arrays.flat import Int32s, Int64s, Rows, RowTemplate, bounds_of
from hfplug.core import Core
from hfplug.engine.layout import LONGEST_FIRST, PADDING, Layout
from hfplug.postprocess.recipe import Recipe
from hfplug.postprocess.sides import Side
from hfplug.postprocess.trimming import count_spaces, trim


class Batch:
    """Row i of `ids`, and of every other column of tokens, lies between `bounds[i:i + 2]`."""

    def __init__(self, recipe: Recipe, bare: Sequence[Rows], overflow: bool) -> None:
        self.recipe = recipe
        self.layout = lay_out(recipe, [rows.bounds for rows in bare], overflow)
        self.bounds = bounds_of(view(self.layout.lengths))
        self.ids = self.gather([rows.ids for rows in bare], recipe.fill_ids)

    def gather(self, sides: Sequence[Int32s], fills: list[int]) -> Int32s:
        """Arrange one value for each bare token as the ids are. `fills` goes by role."""
        second = vec[i32](sides[1]) if self.recipe.paired else vec[i32]()
        column: Any = self.layout.gather(vec[i32](sides[0]), second, vec[i32](fills))
        return np.frombuffer(column, np.int32)

    def mask(self, name: str) -> NDArray[Any]:
        """The attention mask, the special-tokens mask or the type ids."""
        return np.repeat(self.recipe.masks[name][view(self.layout.roles)], view(self.layout.sizes))

    def per_row(self, name: str) -> Int64s:
        """The "length" or the "overflow_to_sample_mapping" column."""
        return np.diff(self.bounds) if name == "length" else view(self.layout.samples)

    def spans(self) -> tuple[Int32s, Int32s]:
        raise NotImplementedError("only an AlignedBatch has offsets")


class FramedBatch(Batch):
    """The usual case: the engine writes finished rows, and most columns need no layout."""

    def __init__(self, core: Core, recipe: Recipe, side: Side, row_template: RowTemplate) -> None:
        self.recipe = recipe
        rows = side.encode(core, row_template)
        self.ids, self.bounds = rows.ids, rows.bounds

    def mask(self, name: str) -> NDArray[Any]:
        values = self.recipe.masks[name]
        if name in self.recipe.uniform:
            return np.full(len(self.ids), self.recipe.uniform[name], values.dtype)
        specials = len(self.recipe.template.specials) * np.arange(len(self.bounds))
        self.layout = lay_out(self.recipe, [self.bounds - specials], False)
        return super().mask(name)

    def per_row(self, name: str) -> Int64s:
        return np.diff(self.bounds) if name == "length" else np.arange(len(self.bounds) - 1)


class AlignedBatch(Batch):
    """A batch that also knows where each token stood in its text."""

    def __init__(self, core: Core, recipe: Recipe, sides: Sequence[Side], overflow: bool) -> None:
        self.core = core
        self.alignments = [side.align(core) for side in sides]
        super().__init__(recipe, [found.rows for found in self.alignments], overflow)
        self._spans: tuple[Int32s, Int32s] | None = None
        self._words: Int32s | None = None

    def words(self) -> Int32s:
        """Each token's word, or -1."""
        if self._words is None:
            fills = [-1] * len(self.recipe.fill_ids)
            self._words = self.gather([found.words for found in self.alignments], fills)
        return self._words

    def spans(self) -> tuple[Int32s, Int32s]:
        """Each token's first character, and the one after its last."""
        if self._spans is None:
            spans = self._gather_two([(found.starts, found.ends) for found in self.alignments])
            self._spans = self._trim(spans) if self.recipe.template.trims else spans
        return self._spans

    def _trim(self, spans: tuple[Int32s, Int32s]) -> tuple[Int32s, Int32s]:
        spaces = self._gather_two([count_spaces(self.core, found) for found in self.alignments])
        sizes = view(self.layout.sizes)
        window_starts = bounds_of(sizes)[:-1][(view(self.layout.roles) < PADDING) & (sizes > 0)]
        for add_prefix_space in self.recipe.template.trims:
            spans = trim(spans, spaces, window_starts, add_prefix_space)
        return spans

    def _gather_two(self, sides: list[tuple[Int32s, Int32s]]) -> tuple[Int32s, Int32s]:
        zeros = [0] * len(self.recipe.fill_ids)
        one, other = zip(*sides, strict=True)
        return self.gather(one, zeros), self.gather(other, zeros)


def assemble(core: Core, recipe: Recipe, sides: Sequence[Side]) -> Batch:
    """Encode `sides` by the cheapest way that yields the recipe's columns."""
    if recipe.offsets:
        return AlignedBatch(core, recipe, sides, recipe.overflow)
    if recipe.row_template and not recipe.options.padding and sides[0].word_bounds is None:
        return FramedBatch(core, recipe, sides[0], recipe.row_template)
    return Batch(recipe, _encode_enough(core, recipe, sides), recipe.overflow)


def _encode_enough(core: Core, recipe: Recipe, sides: Sequence[Side]) -> list[Rows]:
    cut = recipe.cut
    if recipe.stops_early:
        # One token past the budget shows that a text is too long.
        bare = [side.encode(core, RowTemplate(limit=cut.budget + 1)) for side in sides]
        if not (recipe.paired and cut.strategy == LONGEST_FIRST and cut.budget % 2):
            return bare
        # An odd slot goes to the longer side, which is unknown if both were stopped.
        first, second = (np.diff(rows.bounds) > cut.budget for rows in bare)
        if not (first & second).any():
            return bare
    return [side.encode(core) for side in sides]


def lay_out(recipe: Recipe, bounds: Sequence[Iterable[int]], overflow: bool) -> Layout:
    second = vec[i64](bounds[1]) if recipe.paired else vec[i64]()
    layout = Layout(recipe.slots, recipe.cut, vec[i64](bounds[0]), second, overflow)
    if recipe.options.padding:
        layout.pad(recipe.options.padding.target(layout.longest))
    return layout


def view(values: Any) -> Int64s:
    return np.frombuffer(values, np.int64)
