"""One chat as people store it, made into what `apply_chat_template` expects."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hfplug.chat.options import Chat, ChatError

STANDARD_ROLES = {"system", "user", "assistant", "tool"}
_ROLES = {"human": "user", "gpt": "assistant"}
_KEYS = {"from": "role", "value": "content"}


def is_chat(value: Any) -> bool:
    """Whether one stored value holds messages. A string does if it is their JSON."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        return False
    try:
        return bool(clean_chat(value)) or not isinstance(value, str)
    except ChatError:
        return False


def clean_chat(stored: Any) -> Chat:
    """The messages, with standard keys and roles and no null fields."""
    messages = _parsed(stored) if isinstance(stored, str) else stored
    if not isinstance(messages, list | tuple | np.ndarray):
        raise ChatError(f"{stored!r:.60} is not a list of chat messages")
    return list(map(_clean_message, messages))


def _clean_message(stored: Any) -> dict[str, Any]:
    match stored:
        case {"role": "user" | "assistant" | "system", "content": str()} if len(stored) == 2:
            return {**stored}  # as nearly all are
    message = _parsed(stored) if isinstance(stored, str) else stored
    if not isinstance(message, Mapping):
        raise ChatError(f"{stored!r:.60} is not a chat message")
    message = {key: value for key, value in message.items() if value is not None}
    for old, new in _KEYS.items():
        if old in message and new not in message:
            message[new] = message.pop(old)
    if not isinstance(role := message.get("role"), str):
        raise ChatError(f'the message {stored!r:.60} has no "role" or "from"')
    message["role"] = _ROLES.get(role, role)
    if isinstance(message.get("tool_calls"), str):
        message["tool_calls"] = _parsed(message["tool_calls"] or "[]")
    return message


def row_variables(tools: Any, variables: Any) -> dict[str, Any]:
    """What one row's "tools" and "chat_template_kwargs" give to the template, as in TRL."""
    if isinstance(tools, str):
        tools = _parsed(tools or "[]")
    if isinstance(variables, str):
        variables = _parsed(variables or "{}")
    if not isinstance(tools, list | tuple | None):
        raise ChatError(f"its tools, {tools!r:.60}, are not a list")
    if not isinstance(variables, Mapping | None):
        raise ChatError(f"its chat_template_kwargs, {variables!r:.60}, are not a mapping")
    tools = [_parsed(tool) if isinstance(tool, str) else tool for tool in tools or ()]
    return {**({"tools": tools} if tools else {}), **(variables or {})}


def with_parts_joined(chat: Chat) -> Chat:
    """The chat with one string in place of each content that is a list of text parts."""
    return [
        message | {"content": "".join(part["text"] for part in message["content"])}
        if has_text_parts(message)
        else message
        for message in chat
    ]


def has_text_parts(message: dict[str, Any]) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts
    )


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ChatError(f"{text!r:.60} is plain text, where JSON was expected") from None
