"""Columns of chats, tools and template variables, from Arrow or from Python.

Arrow gives every struct the keys of all the others, filled with nulls, and templates test for keys
or print them. So those nulls go. A null that was written out in JSON is the user's own, and stays.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from hfplug.chat.cleaning import clean_chat, row_variables
from hfplug.chat.filled_keys import without_filled_keys
from hfplug.chat.options import Chat, ChatError
from hfplug.chat.plain import PlainChats, read_plain
from hfplug.inputs.checks import is_null
from hfplug.inputs.containers import as_rows, is_arrow

Cleaner = Callable[[Any], Any]


@dataclass(frozen=True)
class ChatColumn:
    """Clean chats. A null row is None, and so is one that is `refused`, with its reason."""

    stored: list[Chat | None] | PlainChats
    variables: dict[int, dict[str, Any]] = field(default_factory=dict)  # of rows that have any
    refused: dict[int, str] = field(default_factory=dict)

    @cached_property
    def chats(self) -> list[Chat | None]:
        return self.stored if isinstance(self.stored, list) else list(self.stored.values())


def read_chats(chats: Any, tools: Any = None, variables: Any = None) -> ChatColumn:
    is_alone = tools is None and variables is None and is_arrow(as_rows(chats))
    if is_alone and (plain := read_plain(as_rows(chats))):
        return ChatColumn(plain)
    stored = read_values(chats)
    beside = [[None] * len(stored) if c is None else read_values(c) for c in (tools, variables)]
    rows = list(zip(stored, *beside, strict=True))
    if not is_arrow(as_rows(chats)):
        rows = [without_filled_keys(*row) for row in rows]
    elif not all(c is None or is_arrow(as_rows(c)) for c in (tools, variables)):
        rows = [(chat, *without_filled_keys(None, *others)[1:]) for chat, *others in rows]

    column = ChatColumn([None] * len(stored))
    for row, (chat, own_tools, own_variables) in enumerate(rows):
        try:
            if own_tools is not None or own_variables is not None:
                column.variables[row] = row_variables(own_tools, own_variables)
            column.chats[row] = None if chat is None else clean_chat(chat)
        except ChatError as error:
            column.refused[row] = str(error)
    return column


def read_values(column: Any) -> list[Any]:
    """Each row as Python data. From Arrow, it has no filled keys and its JSON fields are parsed."""
    rows = as_rows(column)
    if not is_arrow(rows):
        return [None if is_null(row) else row for row in rows]
    if isinstance(rows, pa.ChunkedArray):  # a shuffled dataset has a chunk for each row
        rows = rows.combine_chunks()
    try:
        values: list[Any] = rows.to_pylist()
        return list(map(clean, values)) if (clean := _cleaner(rows)) else values
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise ChatError(f"The column of chats is damaged: {error}. Write it again.") from None


def _cleaner(array: Any) -> Cleaner | None:
    """What cleans one value of `array`, or None if they are all clean."""
    kind = array.type
    if getattr(kind, "extension_name", None) == "arrow.json":
        return lambda text: None if text is None else json.loads(text)
    if pa.types.is_struct(kind):
        fields = dict(zip(kind.names, array.flatten(), strict=True))
        inner = {name: clean for name, field in fields.items() if (clean := _cleaner(field))}
        if not inner and not any(field.null_count for field in fields.values()):
            return None
        return lambda struct: (
            struct
            and {
                name: inner[name](value) if name in inner else value
                for name, value in struct.items()
                if value is not None
            }
        )
    if pa.types.is_map(kind):  # it comes as a list of pairs
        clean_value = _cleaner(array.items) or (lambda value: value)
        return lambda pairs: None if pairs is None else {k: clean_value(v) for k, v in pairs}
    if kind.num_fields == 1 and (clean_item := _cleaner(array.flatten())):
        return lambda items: items and list(map(clean_item, items))
    return None
