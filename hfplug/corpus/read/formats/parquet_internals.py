"""The one use of pyarrow's undocumented Parquet reader."""

from collections.abc import Callable
from typing import Any


def batch_size_setter(file: Any) -> Callable[[int], None] | None:
    """What changes the batch size of a `ParquetFile.iter_batches` under way, if pyarrow has it."""
    return getattr(getattr(file, "reader", None), "set_batch_size", None)
