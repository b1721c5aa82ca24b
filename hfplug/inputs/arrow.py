"""Read Arrow string arrays without making a Python string."""

from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Texts
from hfplug.inputs.checks import Nulls, check_size, null_error

_OFFSET_TYPES = {pa.string().id: np.int32, pa.large_string().id: np.int64}
_WORDS_PER_VIEW = 4  # a string view is four int32, of which the first is its length


def arrow_texts(array: Any, nulls: Nulls, what: str) -> Texts:
    """A view of one plain string array with no nulls, and one copy of any other kind."""
    if array.null_count == len(array):  # such a column can have any type
        if len(array) and nulls == "error":
            raise null_error(f"row 0 of {what}")
        return Texts(np.empty(0, np.uint8), np.zeros(len(array) + 1, np.int64))
    array = _as_plain_array(array, what)
    if array.null_count:
        if nulls == "error":
            raise null_error(f"row {array.is_null().index(True).as_py()} of {what}")
        array = array.fill_null("")
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, _OFFSET_TYPES[array.type.id], array.offset + len(array) + 1)
    start, end = int(edges[array.offset]), int(edges[-1])
    check_size(end - start, what)
    _check_utf8(array, what)
    bounds = np.subtract(edges[array.offset :], start, dtype=np.int64)
    return Texts(np.frombuffer(data or b"", np.uint8, end - start, start), bounds)


def _as_plain_array(array: Any, what: str) -> Any:
    is_chunked = isinstance(array, pa.ChunkedArray)
    if array.type.id in _OFFSET_TYPES:
        return _joined(array, what) if is_chunked else array
    values = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if values.id not in _OFFSET_TYPES and not pa.types.is_string_view(values):
        raise TypeError(
            f"Expected text in {what}, but its type is {array.type}. Choose a column of strings, "
            "or cast this one."
        )
    chunks = array.chunks if is_chunked else [array]
    # Views and dictionaries can repeat a text, and so hold far more than their own size.
    check_size(sum(int(_lengths(chunk).sum()) for chunk in chunks if len(chunk)), what)
    return pa.concat_arrays([_spelled_out(chunk) for chunk in chunks])


def _joined(chunked: Any, what: str) -> Any:
    """A shuffled dataset has a chunk for each row, so no Python code may run for each chunk."""
    if chunked.num_chunks == 1:
        return chunked.chunk(0)
    import pyarrow.compute as pc

    check_size(pc.sum(pc.binary_length(chunked)).as_py(), what)
    return chunked.combine_chunks()


def _lengths(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        return _lengths(array.dictionary)[array.indices.drop_null().to_numpy()]
    rows = slice(array.offset, array.offset + len(array))
    if pa.types.is_string_view(array.type):
        return np.frombuffer(array.buffers()[1], np.int32)[::_WORDS_PER_VIEW][rows]
    return np.diff(np.frombuffer(array.buffers()[1], _OFFSET_TYPES[array.type.id]))[rows]


def _spelled_out(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        return array.dictionary.cast(pa.large_string()).take(array.indices)
    return array.cast(pa.large_string())


def _check_utf8(array: Any, what: str) -> None:
    """Arrow promises UTF-8, but its Parquet and IPC readers do not check."""
    try:
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"Found bytes that are not UTF-8 in {what} ({error}). Cast the column to binary and "
            "decode it with its right encoding."
        ) from None
