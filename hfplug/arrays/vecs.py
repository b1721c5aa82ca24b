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


def to_vec(values: ArrayLike, dtype: type[np.generic] = np.int32) -> Any:
    """A copy."""
    array = np.ascontiguousarray(values, dtype)
    return extend(_starting(array[:1], len(array)), array[1:])


def reserved_vec(dtype: str, capacity: int) -> Any:
    """A vec of one zero, which grows in place. Room that is not yet used costs no memory."""
    return _starting(np.zeros(1, dtype), capacity)


def _starting(first: NDArray[Any], capacity: int) -> Any:
    """A large vec lies on huge pages where Linux has them, since tables are read at random."""
    kind, size = _VECTORS[first.dtype.name], capacity * first.itemsize
    if size < HUGE_PAGE // 2 or _madvise is None:
        return kind(first, capacity=capacity)
    # The advice must come before the memory is first written.
    size += HUGE_PAGE
    vector = kind(first, capacity=size // first.itemsize)
    start = from_vec(vector).ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
    _madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return vector
