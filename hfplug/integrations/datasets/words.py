"""Read a column whose rows are lists of words."""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hfplug.arrays.flat import Int64s, Texts, bounds_of
from hfplug.inputs import Nulls, as_texts
from hfplug.inputs.checks import null_error
from hfplug.inputs.containers import as_rows, is_arrow


def read_words(column: Any, nulls: Nulls, what: str) -> tuple[Texts, Int64s]:
    """All the words, and the bounds of each row among them."""
    rows = as_rows(column)
    if is_arrow(rows) and not pa.types.is_null(rows.type):
        if not hasattr(rows.type, "value_field"):
            raise _not_words(what, rows.type)
        if rows.null_count and nulls == "error":
            raise null_error(what)
        counts = pc.list_value_length(rows).fill_null(0).to_numpy().astype(np.int64)
        words, bounds = pc.list_flatten(rows), bounds_of(counts)
    else:
        rows = rows.to_pylist() if is_arrow(rows) else list(rows)
        for row in rows:
            if row is None and nulls == "error":
                raise null_error(what)
            if not isinstance(row, list | tuple | np.ndarray | None):
                raise _not_words(what, type(row).__name__)
        rows = [[] if row is None else row for row in rows]
        words, bounds = list(chain.from_iterable(rows)), bounds_of(map(len, rows))
    return as_texts(words, nulls, f"the words of {what}"), bounds


def _not_words(what: str, found: object) -> TypeError:
    return TypeError(
        f"is_split_into_words=True needs a list of words in each row of {what}, but got {found}."
    )
