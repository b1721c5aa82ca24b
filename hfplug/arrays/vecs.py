"""Between numpy's arrays and librt's vectors, which are what compiled code can index quickly."""

import ctypes
import mmap
import sys
from typing import Any

import numpy as np
from librt.vecs import extend, vec
from mypy_extensions import i32, i64, u8, u16, u32, u64
from numpy.typing import ArrayLike, NDArray

HUGE_PAGE = 1 << 21
_VECTORS: dict[str, Any] = {
    "uint8": vec[u8],
    "uint16": vec[u16],
    "int32": vec[i32],
    "uint32": vec[u32],
    "int64": vec[i64],
    "uint64": vec[u64],
    "float64": vec[float],
}
_madvise = ctypes.CDLL(None).madvise if sys.platform == "linux" else None


def from_vec(vector: Any) -> NDArray[Any]:
    """A read-only view."""
    return np.asarray(memoryview(vector))


def to_vec(values: ArrayLike, dtype: type[np.generic] = np.int32, capacity: int = 0) -> Any:
    """A copy. A large one lies on huge pages where Linux has them: tables are read at random."""
    array = np.ascontiguousarray(values, dtype)
    kind = _VECTORS[array.dtype.name]
    size = max(array.nbytes, capacity * array.itemsize) + HUGE_PAGE
    if size < 3 * HUGE_PAGE // 2 or _madvise is None:
        return kind(array)
    # The advice must come before the memory is first written.
    vector = kind(array[:1], capacity=size // array.itemsize)
    start = from_vec(vector).ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
    _madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return extend(vector, array[1:])
