"""A batch as int64 matrices, ready to be tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.postprocess.batch import Batch


def to_arrays(batch: Batch) -> dict[str, Int64s] | None:
    """Each column in memory of its own, or None if the rows are ragged or empty."""
    rows, width = len(batch.bounds) - 1, int(batch.bounds[1])
    if width == 0 or (batch.bounds[1:] - batch.bounds[:-1] != width).any():
        return None
    columns = {}
    values: NDArray[Any]
    for name in batch.recipe.options.columns:
        if name == "input_ids":
            values = batch.ids.reshape(rows, width)
        elif name == "offset_mapping":
            values = np.stack(batch.spans(), axis=1).reshape(rows, width, 2)
        elif name in batch.recipe.masks:
            values = batch.mask(name).reshape(rows, width)
        else:
            columns[name] = batch.per_row(name).copy()
            continue
        columns[name] = values.astype(np.int64)
    return columns
