"""From the columns of a batch, in Arrow or in Python, to clean chats."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hfplug.arrays.flat import Int64s
from hfplug.chat.cleaning import alpaca_chat, clean_chat, is_chat, row_variables, with_system
from hfplug.chat.options import Chat, ChatError
from hfplug.chat.plain import PlainChats, read_plain
from hfplug.chat.values import plain_data, read_values, without_filled_keys
from hfplug.inputs.containers import as_rows, is_arrow

BESIDE_CHATS = ("tools", "chat_template_kwargs", "system")  # these apply row by row
_ALPACA = ("instruction", "input", "output", "history")


def chat_columns(names: Iterable[str], column: str | None = None) -> dict[str, str]:
    """Which of these columns make the chats, by the part that each plays. There may be none.

    The parts are "messages", or "prompt" and "completion", or Alpaca's. A `column` that the user
    named holds the messages, unless it is the first of the other parts.
    """
    found: dict[str, str] = {}
    for name in names:
        if (plain := name.strip().casefold()) == name or plain not in found:
            found[plain] = name
    layouts = [
        {"messages": "messages"},
        {"prompt": "prompt", "completion": "completion"},
        {"messages": "conversations"},
        {"messages": "conversation"},
        {part: part for part in _ALPACA if part in found or part in ("instruction", "output")},
    ]
    for layout in layouts:
        wanted = list(layout.values())
        is_chosen = column is None or column.strip().casefold() in wanted[:-1][:1]
        if is_chosen and found.keys() >= set(wanted):
            return {part: found[name] for part, name in layout.items()}
    return {} if column is None else {"messages": column}


@dataclass(frozen=True)
class ChatColumn:
    """Clean chats. A null row is None, and so is one that is `refused`, with its reason."""

    stored: list[Chat | None] | PlainChats
    variables: dict[int, dict[str, Any]] = field(default_factory=dict)  # of rows that have any
    refused: dict[int, str] = field(default_factory=dict)
    prompts: "ChatColumn | None" = None  # what each chat starts with, if the rest is a completion
    origins: Int64s | None = None  # the input row of each row, once turns are split

    @cached_property
    def chats(self) -> list[Chat | None]:
        return self.stored if isinstance(self.stored, list) else list(self.stored.values())


class TextPairs(NamedTuple):
    """Prompts and completions of plain text, as they were stored."""

    prompts: list[Any]
    completions: list[Any]
    beside: Mapping[str, Any]  # any columns of `BESIDE_CHATS`, for which plain text has no place


def read_rows(columns: Mapping[str, Any]) -> ChatColumn | TextPairs:
    """`columns` holds the parts of `chat_columns`, and any of `BESIDE_CHATS`."""
    beside = [columns.get(name) for name in BESIDE_CHATS]
    if "instruction" in columns:
        return _read_alpaca(columns, beside)
    if "completion" not in columns:
        return read_chats(columns["messages"], *beside)
    pair = columns["prompt"], columns["completion"]
    if not holds_chats(*pair):
        return TextPairs(read_values(pair[0]), read_values(pair[1]), columns)
    return joined(read_chats(pair[0], *beside), read_chats(pair[1]))


def holds_chats(*columns: Any) -> bool:
    """Whether columns that belong together hold chats, as lists or as JSON, and not plain text."""
    if any(is_arrow(column) and column.type.num_fields for column in columns):
        return True
    values = list(map(read_values, columns))
    if any(isinstance(value, list | np.ndarray) for column in values for value in column):
        return True
    return all(any(map(is_chat, column)) for column in values)


def read_chats(
    chats: Any, tools: Any = None, variables: Any = None, systems: Any = None
) -> ChatColumn:
    chats = as_rows(chats)
    others = [None if given is None else as_rows(given) for given in (tools, variables)]
    plain = read_plain(chats) if is_arrow(chats) else None
    stored = [None] * len(plain) if plain else read_values(chats)
    beside = [[None] * len(stored) if c is None else read_values(c) for c in (*others, systems)]
    if plain and beside[0].count(None) == beside[1].count(None) == len(plain):
        if systems is None:
            return ChatColumn(plain)
        if all(isinstance(text, str | None) for text in beside[2]) and not plain.has_empty_system():
            return ChatColumn(plain.with_systems(beside[2]))
    if plain:
        stored = list(plain.values())

    in_python = not is_arrow(chats)
    others_in_python = not all(given is None or is_arrow(given) for given in others)
    column = ChatColumn([None] * len(stored))
    read_variables = _VariableReader()
    for row, (chat, own_tools, own, system) in enumerate(zip(stored, *beside, strict=True)):
        try:
            if in_python:
                chat, own_tools, own = without_filled_keys(chat, own_tools, own)
            elif others_in_python:
                _, own_tools, own = without_filled_keys(None, own_tools, own)
            if own_tools is not None or own is not None:
                column.variables[row] = read_variables(own_tools, own)
            if chat is not None:
                chat = clean_chat(chat)
                needs_none = system is None or not chat
                column.chats[row] = chat if needs_none else with_system(chat, plain_data(system))
        except ChatError as error:
            column.refused[row] = str(error)
    return column


class _VariableReader:
    """Rows whose tools and variables are the same JSON share one mapping, which is parsed once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str | None, str | None], dict[str, Any]] = {}

    def __call__(self, tools: Any, variables: Any) -> dict[str, Any]:
        if not (isinstance(tools, str | None) and isinstance(variables, str | None)):
            return row_variables(tools, variables)
        if (tools, variables) not in self._known:
            self._known[tools, variables] = row_variables(tools, variables)
        return self._known[tools, variables]


def _read_alpaca(columns: Mapping[str, Any], beside: list[Any]) -> ChatColumn:
    parts = {part: read_values(columns[part]) for part in _ALPACA if part in columns}
    nulls = [None] * len(parts["instruction"])
    chats: list[Chat | None] = list(nulls)
    refused = {}
    for row, values in enumerate(zip(*(parts.get(part, nulls) for part in _ALPACA), strict=True)):
        try:
            if any(value is not None for value in values):
                chats[row] = alpaca_chat(*map(plain_data, values))
        except ChatError as error:
            refused[row] = str(error)
    column = read_chats(chats, *beside)
    return replace(column, refused=column.refused | refused)


def joined(prompts: ChatColumn, completions: ChatColumn) -> ChatColumn:
    """The whole chats. A row is null if both of its halves are, and refused if only one is."""
    if isinstance(prompts.stored, PlainChats) and isinstance(completions.stored, PlainChats):
        return ChatColumn(prompts.stored + completions.stored, prompts=prompts)
    refused = completions.refused | prompts.refused
    chats: list[Chat | None] = []
    for row, (prompt, rest) in enumerate(zip(prompts.chats, completions.chats, strict=True)):
        if (prompt is None) != (rest is None):
            refused.setdefault(row, f"its {'prompt' if prompt is None else 'completion'} is null")
        chats.append(None if prompt is None or rest is None else prompt + rest)
    return ChatColumn(chats, prompts.variables, refused, prompts)


def with_prompt_untrained(column: ChatColumn, row: int) -> Chat | None:
    """A chat, in which no turn of its prompt is trained."""
    chat = column.chats[row]
    if not chat or column.prompts is None:
        return chat
    size = len(column.prompts.chats[row] or ())
    prompt = [m | {"train": False} if m["role"] == "assistant" else m for m in chat[:size]]
    return prompt + chat[size:]


def is_trained(message: dict[str, Any]) -> bool:
    return message["role"] == "assistant" and "train" not in message


def split_turns(column: ChatColumn) -> ChatColumn:
    """One row for each trained turn, which ends with it. A row that has none stays as it is."""
    chats: list[Chat | None] = []
    origins = []
    for row in range(len(column.stored)):
        chat = with_prompt_untrained(column, row)
        ends = [turn + 1 for turn, message in enumerate(chat or ()) if is_trained(message)]
        chats += [chat[:end] for end in ends] if chat and ends else [chat]
        origins += [row] * max(len(ends), 1)

    def moved(by_row: dict[int, Any]) -> dict[int, Any]:
        return {row: by_row[origin] for row, origin in enumerate(origins) if origin in by_row}

    variables, refused = moved(column.variables), moved(column.refused)
    return ChatColumn(chats, variables, refused, origins=np.array(origins, np.int64))
