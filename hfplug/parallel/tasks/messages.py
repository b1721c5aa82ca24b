"""Pickle tasks and results for their way to another process."""

import io
import pickle
import sys
from typing import Any

from hfplug.arrays.flat import Texts


def pickled(content: Any) -> memoryview:
    """A slice is pickled without the rest of the buffer that it points into."""
    stream = io.BytesIO()
    _SlicePickler(stream, protocol=5).dump(content)
    return stream.getbuffer()


class _SlicePickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Texts):
            start, end = obj.bounds[0], obj.bounds[-1]
            return Texts, (obj.data[start:end], obj.bounds - start, obj.continued, obj.unfinished)
        arrow = sys.modules.get("pyarrow")
        if arrow and isinstance(obj, arrow.Array) and obj.get_total_buffer_size() > 2 * obj.nbytes:
            return arrow.concat_arrays([obj]).__reduce__()
        return NotImplemented
