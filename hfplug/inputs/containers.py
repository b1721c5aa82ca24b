"""Recognize the containers of texts that users have, without importing their libraries."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from hfplug.arrays.flat import Texts, bounds_of
from hfplug.inputs.checks import Nulls, check_size, encode_text, is_null


def as_texts(texts: Any, nulls: Nulls = "error", what: str = "the batch") -> Texts:
    """Gather strings, an Arrow array, a `datasets` column or a series. Errors name `what`."""
    if isinstance(texts, Texts):
        return texts
    rows = as_rows(texts)
    if is_arrow(rows):
        from hfplug.inputs.arrow import arrow_texts

        return arrow_texts(rows, nulls, what)
    return _python_texts(rows if isinstance(rows, list | tuple) else list(rows), nulls, what)


def one_text(data: bytes) -> Texts:
    return Texts(np.frombuffer(data, np.uint8), np.array([0, len(data)], np.int64))


def as_rows(texts: Any) -> Any:
    """`texts` as an Arrow array where it has one inside, and else as an iterable of values."""
    if isinstance(texts, list | tuple) or is_arrow(texts):
        return texts
    if is_instance(texts, "datasets.arrow_dataset", "Column"):
        return _dataset_column(texts)
    if isinstance(texts, Mapping) or hasattr(texts, "columns") or hasattr(texts, "column_names"):
        raise TypeError(
            f"Expected a list or column of texts, but got a whole {type(texts).__name__}. "
            'Pass one of its columns, as in data["text"].'
        )
    if isinstance(texts, str | bytes) or not hasattr(texts, "__iter__"):
        raise TypeError(
            f"Expected a list or column of texts, but got one {type(texts).__name__}. "
            "Pass a single text as [text]."
        )
    is_pandas = is_instance(texts, "pandas", "Series")
    if is_pandas and _holds_objects(texts):
        return texts.astype(object).where(texts.notna(), None).tolist()
    if is_pandas or hasattr(texts, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.array(texts) if is_pandas else pa.chunked_array(texts)
    return texts


def as_builtin(values: Any) -> Any:
    """An Arrow, numpy, torch or series value as plain lists and numbers. Others stay."""
    for method in ("as_py", "to_pylist", "tolist", "to_list"):
        if hasattr(values, method):
            return getattr(values, method)()
    return values


def is_arrow(texts: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(texts, (arrow.Array, arrow.ChunkedArray))


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _holds_objects(series: Any) -> bool:
    return bool(series.dtype == object or getattr(series.dtype, "storage", None) == "python")


def _dataset_column(column: Any) -> Any:
    source, name = column.source, column.column_name
    if isinstance(source, type(column)):  # a field of a struct
        import pyarrow.compute as pc

        parent = _dataset_column(source)
        return pc.struct_field(parent, name) if is_arrow(parent) else column
    if source.format["type"] == "custom":  # a transform makes the values
        return column
    return source.with_format("arrow", columns=[name])[:][name]


def _python_texts(strings: Any, nulls: Nulls, what: str) -> Texts:
    if nulls == "empty":
        strings = ["" if is_null(string) else string for string in strings]
    try:
        check_size(sum(map(len, strings)), what)
        rows = list(map(str.encode, strings))
    except (TypeError, UnicodeEncodeError):
        # Row by row, to say which one is at fault.
        rows = [encode_text(text, f"row {row} of {what}") for row, text in enumerate(strings)]
    bounds = bounds_of(map(len, rows))
    check_size(int(bounds[-1]), what)
    return Texts(np.frombuffer(b"".join(rows), np.uint8), bounds)
