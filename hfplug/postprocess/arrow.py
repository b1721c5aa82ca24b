"""A batch as Arrow columns, with the types that `datasets` gives to transformers' lists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hfplug.arrays.arrow import flat_array, list_array
from hfplug.arrays.flat import Int64s
from hfplug.core import Core
from hfplug.errors import UnsupportedError
from hfplug.parallel.batch.pending import Pending
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, encode_batch, submit_batch
from hfplug.postprocess.options import Options
from hfplug.postprocess.reference import reference_columns
from hfplug.postprocess.row_spec import row_spec_of
from hfplug.postprocess.sequences import Sequences


def encode_columns(
    core: Core, options: Options, inputs: Sequence[Sequences], may_be_pending: bool = False
) -> dict[str, Any]:
    """What is not covered goes to `tokenizers`. Callers warn of that, by `row_spec_of`."""
    try:
        spec = row_spec_of(core, options, len(inputs) == 2)
    except UnsupportedError:
        return reference_columns(core.source, options, inputs)
    if not may_be_pending:
        return to_arrow(encode_batch(core, spec, inputs))
    columns = submit_batch(core, spec, inputs).then(to_arrow)
    return pending_columns(options.columns, len(inputs[0].texts), columns)


@dataclass(frozen=True)
class PendingColumn:
    """A column of a batch that workers may still be encoding. `size` is None until it is known."""

    name: str
    size: int | None
    columns: Pending[dict[str, Any]]

    def result(self) -> Any:
        return self.columns.result()[self.name]


def pending_columns(
    names: Iterable[str], size: int | None, columns: Pending[dict[str, Any]]
) -> dict[str, Any]:
    """The Arrow columns if they are there, and else a `PendingColumn` for each name."""
    if columns.done:
        return columns.result()
    return {name: PendingColumn(name, size, columns) for name in names}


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
