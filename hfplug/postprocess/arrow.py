"""A batch as Arrow columns, with the types that `datasets` gives to transformers' lists."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from hfplug.arrays.arrow import flat_array, list_array
from hfplug.arrays.flat import Int64s
from hfplug.core import Core
from hfplug.errors import UnsupportedError
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, encode_batch
from hfplug.postprocess.options import Options
from hfplug.postprocess.reference import reference_columns
from hfplug.postprocess.row_spec import row_spec_of
from hfplug.postprocess.sequences import Sequences


def encode_columns(
    core: Core, options: Options, inputs: Sequence[Sequences], may_be_late: bool = False
) -> dict[str, Any]:
    """What is not covered goes to `tokenizers`. Callers warn of that, by `row_spec_of`.

    With `may_be_late`, a column may be a `LateColumn`.
    """
    try:
        spec = row_spec_of(core, options, len(inputs) == 2)
    except UnsupportedError:
        return reference_columns(core.source, options, inputs)
    batch = encode_batch(core, spec, inputs, may_be_late)
    if batch.is_late:
        return late_columns(options.columns, len(batch), partial(to_arrow, batch))
    return to_arrow(batch)


@dataclass(frozen=True)
class LateColumn:
    """A column of a batch that workers may still be encoding."""

    name: str
    size: int
    columns: Callable[[], dict[str, Any]]

    def __len__(self) -> int:
        return self.size

    def to_arrow(self) -> Any:
        return self.columns()[self.name]


def late_columns(
    names: Iterable[str], size: int, make: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """`make` gives all the columns, and is called when the first is needed."""
    once = cache(make)
    return {name: LateColumn(name, size, once) for name in names}


def to_arrow(batch: EncodedBatch) -> dict[str, Any]:
    return {name: arrow_column(batch, name) for name in batch.spec.options.columns}


def arrow_column(batch: EncodedBatch, name: str) -> Any:
    values = batch.column(name)
    if name in PER_ROW:
        return flat_array(values)
    return (span_array if name == "offset_mapping" else list_array)(values.ravel(), batch.bounds)


def span_array(numbers: Int64s, bounds: Int64s) -> Any:
    """Rows of [start, end], from starts and ends that alternate."""
    spans = list_array(numbers, np.arange(0, len(numbers) + 1, 2))
    return spans.from_arrays(flat_array(bounds.astype(np.int32)), spans)
