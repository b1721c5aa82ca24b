"""From flat buffers to Arrow arrays, without a copy of the values."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s


def flat_array(values: NDArray[Any]) -> Any:
    # Unlike pyarrow.array, from_buffers does not import pandas.
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def list_array(values: NDArray[Any], bounds: Int64s) -> Any:
    """Row i is `values[bounds[i]:bounds[i + 1]]`. Past 32-bit offsets, it is a large list."""
    if bounds[-1] > np.iinfo(np.int32).max:
        return pa.LargeListArray.from_arrays(flat_array(bounds), flat_array(values))
    return pa.ListArray.from_arrays(flat_array(bounds.astype(np.int32)), flat_array(values))
