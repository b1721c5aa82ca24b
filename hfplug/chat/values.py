"""Stored values as plain Python data, without the keys that Arrow filled with nulls.

Arrow gives every struct the keys of all the others, and templates test for keys or print them. So
those nulls go. A null that was written out in JSON is the user's own, and stays.

Python data, from iterable datasets, data frames or exported JSON lines, does not say whether it was
ever in Arrow. But structs have the same keys wherever they lie at the same place, so the nulls of
objects whose keys differ are the user's own.
"""

import gc
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.chat.options import ChatError
from hfplug.inputs.checks import is_null
from hfplug.inputs.containers import as_rows, is_arrow


@contextmanager
def collector_paused() -> Iterator[None]:
    """A batch of chats is very many small dicts, which the collector would walk again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_values(column: Any) -> list[Any]:
    """Each row as Python data. From Arrow, it has no filled keys and its JSON fields are parsed."""
    rows = as_rows(column)
    if not is_arrow(rows):
        return [None if is_null(row) else row for row in rows]
    if isinstance(rows, pa.ChunkedArray):  # a shuffled dataset has a chunk for each row
        rows = rows.combine_chunks()
    try:
        return _from_arrow(rows)
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise ChatError(f"The column of chats is damaged: {error}. Write it again.") from None


def _from_arrow(array: Any) -> list[Any]:
    """It works field by field, so that a filled key never becomes a Python object."""
    kind = array.type
    if array.null_count:
        values: list[Any] = [None] * len(array)
        for place, value in _present(array):
            values[place] = value
        return values
    if getattr(kind, "extension_name", None) == "arrow.json":
        return list(map(json.loads, _from_arrow(array.storage)))
    if pa.types.is_struct(kind):
        values = [{} for _ in range(len(array))]
        for field, child in zip(kind, array.flatten(), strict=True):
            name = field.name
            for place, value in _present(child):
                values[place][name] = value
        return values
    if pa.types.is_map(kind):
        items = list(zip(_from_arrow(array.keys), _from_arrow(array.items), strict=True))
        return [dict(items[start:end]) for start, end in pairwise(array.offsets.to_pylist())]
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items, offsets = _from_arrow(array.flatten()), array.offsets.to_numpy()
        return [items[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]
    if kind.num_fields == 1:  # another kind of list
        flat = iter(_from_arrow(array.flatten()))
        return [list(islice(flat, len(row))) for row in array]
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        with suppress(pa.ArrowException):  # it is not UTF-8, which the slower way reports
            return list(array.to_numpy(zero_copy_only=False))
    return list(array.to_pylist())


def _present(array: Any) -> Iterable[tuple[int, Any]]:
    """The place and the value of each item that is not null."""
    if not array.null_count:
        return enumerate(_from_arrow(array))
    if array.null_count == len(array):
        return ()
    valid = array.is_valid()
    places = np.flatnonzero(valid.to_numpy(zero_copy_only=False)).tolist()
    try:
        return zip(places, _from_arrow(array.filter(valid)), strict=True)
    except pa.ArrowNotImplementedError:  # Arrow cannot filter string views
        return ((place, _from_arrow(array[place : place + 1])[0]) for place in places)


def without_filled_keys(chat: Any, tools: Any, variables: Any) -> tuple[Any, Any, Any]:
    """One row of Python data."""
    if tools is None and variables is None and _is_flat(chat):
        return chat, None, None
    if not _needs_work([chat, tools, variables]):
        return chat, tools, variables
    chat, tools, variables = map(plain_data, (chat, tools, variables))
    were_structs = isinstance(chat, list) and _are_alike(chat)
    is_certain = _has_null_property(tools) or (were_structs and any(map(_has_null, chat)))
    if were_structs or is_certain:
        # With no filled key to go by, a tool's null default is taken as meant.
        [tools] = _unfilled([tools], None if is_certain else "default")
    return _unfilled([chat])[0], tools, _unfilled([variables])[0]


def _is_flat(chat: Any) -> bool:
    """Whether the messages hold only texts, as nearly all do."""
    return type(chat) is list and all(
        type(message) is dict and set(map(type, message.values())) == {str} for message in chat
    )


def _needs_work(row: list[Any]) -> bool:
    """Whether a row's values hold a null, or anything but plain data."""
    pending = [value for value in row if value is not None]
    for value in pending:  # which grows
        kind = type(value)
        if kind is dict:
            pending += value.values()
        elif kind is list:
            pending += value
        elif kind not in (str, int, bool) and (kind is not float or value != value):
            return True
    return False


def plain_data(value: Any, in_array: bool = False) -> Any:
    """Lists in place of the arrays and tensors that formats give."""
    in_array = in_array or isinstance(value, np.ndarray)
    is_narrowed = str(getattr(value, "dtype", "")).endswith("float32")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        # A message's weight is only compared with 0, so it may come as any number.
        if ("role" in value or "from" in value) and hasattr(value.get("weight"), "__float__"):
            weight = float(value["weight"])
            value = value | {"weight": None if is_null(weight) else int(weight != 0)}
        return {key: plain_data(item, in_array) for key, item in value.items()}
    if isinstance(value, list) and not is_narrowed:
        return [plain_data(item, in_array) for item in value]
    is_whole = in_array and isinstance(value, float) and value.is_integer()
    if is_whole or (is_narrowed and not is_null(value)):
        raise ChatError(
            f"it holds {value!r:.40}, which may not be the number that was stored: the pandas, "
            "numpy and torch formats make 2.0 of 2, and round floats. Map with the default or the "
            "arrow format, or pass the chats as lists"
        )
    return value


def _unfilled(values: list[Any], kept: str | None = None) -> list[Any]:
    """`values`, which lie at one place, less their null keys as far down as they are alike."""
    if lists := [value for value in values if isinstance(value, list)]:
        items = iter(_unfilled([item for own in lists for item in own], kept))
        return [list(islice(items, len(v))) if isinstance(v, list) else v for v in values]
    structs = [value for value in values if isinstance(value, dict)]
    if not structs or not _are_alike(structs):
        return values
    fields = {key: iter(_unfilled([own[key] for own in structs], kept)) for key in structs[0]}

    def cleaned(struct: dict[str, Any]) -> dict[str, Any]:
        pairs = [(key, next(fields[key])) for key in struct]
        return {key: item for key, item in pairs if key == kept or not is_null(item)}

    return [cleaned(value) if isinstance(value, dict) else value for value in values]


def _are_alike(values: list[Any]) -> bool:
    return all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)


def _has_null(struct: Any) -> bool:
    return isinstance(struct, dict) and any(map(is_null, struct.values()))


def _has_null_property(schema: Any) -> bool:
    """No JSON schema has one, so it was filled."""
    if isinstance(schema, dict):
        return _has_null(schema.get("properties")) or _has_null_property(list(schema.values()))
    return isinstance(schema, list) and any(map(_has_null_property, schema))
