"""A batch as Arrow columns, with the types that `datasets` gives to transformers' lists."""

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Int64s
from hfplug.postprocess.batch import Batch


def to_arrow(batch: Batch) -> dict[str, pa.Array]:
    columns = {}
    for name in batch.recipe.options.columns:
        if name == "input_ids":
            columns[name] = list_array(batch.ids, batch.bounds)
        elif name == "offset_mapping":
            numbers = np.stack(batch.spans(), axis=1, dtype=np.int64).ravel()
            columns[name] = span_array(numbers, batch.bounds)
        elif name in batch.recipe.masks:
            columns[name] = list_array(batch.mask(name), batch.bounds)
        else:
            columns[name] = pa.array(batch.per_row(name))
    return columns


def span_array(numbers: Int64s, bounds: Int64s) -> pa.Array:
    """Rows of [start, end], from starts and ends that alternate."""
    spans = list_array(numbers, np.arange(0, len(numbers) + 1, 2))
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), spans)
