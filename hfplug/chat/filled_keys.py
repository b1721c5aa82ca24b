"""Take Arrow's filled keys out of Python data, which does not say whether it was ever in Arrow.

Iterable datasets, data frames and exported JSON lines give such data. Structs have the same keys
wherever they lie at the same place, so the nulls of objects that differ are the user's own.
"""

import warnings
from itertools import islice
from typing import Any

import numpy as np

from hfplug.inputs.checks import is_null

_FLOAT_WARNING = (
    "These chats or tools hold whole numbers as floats, such as 2.0. The pandas and numpy formats "
    "make those of integers, which changes the ids. Map with the default or the arrow format."
)


def without_filled_keys(chat: Any, tools: Any, variables: Any) -> tuple[Any, Any, Any]:
    """One row, as plain data."""
    if tools is None and variables is None and _is_flat(chat):
        return chat, None, None
    chat, tools, variables = map(_plain, (chat, tools, variables))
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


def _plain(value: Any, in_array: bool = False) -> Any:
    """Formats give arrays and tensors."""
    in_array = in_array or isinstance(value, np.ndarray)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item, in_array) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, in_array) for item in value]
    if in_array and isinstance(value, float) and value.is_integer():
        warnings.warn(_FLOAT_WARNING, stacklevel=1)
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
