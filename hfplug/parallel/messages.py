"""Pickle work and results for their way to another process."""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from hfplug.arrays.flat import Texts


def pickled(content: Any, in_band: Callable[[pickle.PickleBuffer], bool] | None = None) -> Any:
    """A slice goes without the rest of its buffer. `in_band` is pickle's `buffer_callback`."""
    stream = io.BytesIO()
    _SlicePickler(stream, protocol=5, buffer_callback=in_band).dump(content)
    return stream.getbuffer()


class _SlicePickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # The same array as numpy's own pickle gives, but quicker.
        if type(obj) is np.ndarray and obj.dtype.kind in "iu" and obj.strides == (obj.itemsize,):
            return np.frombuffer, (pickle.PickleBuffer(cast(Any, obj)), obj.dtype.str)
        if isinstance(obj, Texts):
            start, end = obj.bounds.item(0), obj.bounds.item(-1)
            return Texts, (obj.data[start:end], obj.bounds - start, obj.continued, obj.unfinished)
        arrow = sys.modules.get("pyarrow")
        if arrow and isinstance(obj, arrow.Array) and obj.get_total_buffer_size() > 2 * obj.nbytes:
            return arrow.concat_arrays([obj]).__reduce__()
        return NotImplemented
