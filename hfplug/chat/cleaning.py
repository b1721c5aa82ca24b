"""One chat as people store it, made into standard messages. Nothing here depends on a template."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hfplug.chat.options import Chat, ChatError
from hfplug.inputs.checks import is_null

Message = dict[str, Any]

STANDARD_ROLES = ("assistant", "user", "tool", "system")
_OTHER_NAMES = {
    "user": ("human", "prompter"),
    "assistant": ("gpt", "chatgpt", "bot", "chatbot", "model", "ai", "bing", "bard"),
    "tool": ("observation", "function_response", "function-response", "tool_response"),
}
ROLES = {role: role for role in STANDARD_ROLES} | {
    name: role for role, names in _OTHER_NAMES.items() for name in names
}
# Some templates know these roles. For the others, they stand for a standard one.
OPTIONAL_ROLES = {
    "developer": "system",
    "function": "tool",
    "ipython": "tool",
    "environment": "tool",
}
_CALLERS = ("function_call", "function-call", "tool_call")  # their content is the call's JSON
_SYSTEM_ROLES = ("system", "developer")
_KEYS = {"from": "role", "value": "content"}
_USUAL_KEYS = frozenset(
    ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "thinking")
)
_ONLY_DICTS = {dict}
_UNTRAINED = (0, "0", "0.0", "false")  # 0 equals False and 0.0


def is_chat(value: Any) -> bool:
    """Whether one stored value holds messages. A string does if it is their JSON."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        return False
    try:
        return bool(list(map(_with_standard_keys, _messages(value)))) or not isinstance(value, str)
    except ChatError:
        return False


def clean_chat(stored: Any) -> Chat:
    """The messages, with standard keys and roles and no null fields.

    A message that is not to be trained has `"train": False`, and no other has that key.
    """
    return [
        message if _is_clean(message) else _clean_message(message) for message in _messages(stored)
    ]


def _messages(stored: Any) -> Any:
    messages = parsed(stored) if isinstance(stored, str) else stored
    if not isinstance(messages, list | tuple | np.ndarray):
        raise ChatError(f"{stored!r:.60} is not a list of chat messages")
    return messages


def _is_clean(message: Any) -> bool:
    """Nearly all are, and need no copy."""
    if type(message) is not dict or not _USUAL_KEYS.issuperset(message):
        return False
    if message.get("role") not in STANDARD_ROLES or None in message.values():
        return False
    calls = message.get("tool_calls")
    return calls is None or (type(calls) is list and set(map(type, calls)) == _ONLY_DICTS)


def _with_standard_keys(stored: Any) -> Message:
    message = parsed(stored) if isinstance(stored, str) else stored
    if not isinstance(message, Mapping):
        raise ChatError(f"{stored!r:.60} is not a chat message")
    message = {key: value for key, value in message.items() if value is not None}
    for old, new in _KEYS.items():
        if old in message and new not in message:
            message[new] = message.pop(old)
    if not isinstance(message.get("role"), str):
        raise ChatError(f'the message {stored!r:.60} has no "role" or "from"')
    return message


def _clean_message(stored: Any) -> Message:
    message = _with_standard_keys(stored)
    name = message["role"].strip().lower()
    if name in _CALLERS:
        content = message.pop("content", [])
        message |= {"role": "assistant", "tool_calls": list(map(standard_call, as_calls(content)))}
    else:
        message["role"] = name if name in OPTIONAL_ROLES else ROLES.get(name, message["role"])
    if "tool_calls" in message:
        message["tool_calls"] = as_calls(message["tool_calls"])
        if not message["tool_calls"]:  # many templates take the key for a call
            del message["tool_calls"]
    if "train" in message or "weight" in message:
        flags = (message.pop("train", True), message.get("weight", 1))
        if any((flag.lower() if isinstance(flag, str) else flag) in _UNTRAINED for flag in flags):
            message["train"] = False
    return message


def as_calls(stored: Any) -> list[Any]:
    """One call or several, each of them an object or its JSON."""
    calls = parsed(stored or "[]") if isinstance(stored, str) else stored
    calls = calls if isinstance(calls, list | tuple) else [] if calls is None else [calls]
    calls = [parsed(call) if isinstance(call, str) else call for call in calls]
    if not all(isinstance(call, dict) for call in calls):
        raise ChatError(f"{stored!r:.60} is not a list of tool calls")
    return calls


def standard_call(call: Message) -> Message:
    """A call as OpenAI and transformers write it, from one that lacks a part of that."""
    function = call.get("function")
    if not isinstance(function, dict):
        function = {key: value for key, value in call.items() if key not in ("id", "type")}
        call = {key: value for key, value in call.items() if key not in function}
    if function.get("arguments") is None:  # Llama's own calls name them "parameters"
        function = function | {"arguments": function.get("parameters") or {}}
    return {"type": "function", **call, "function": function}


def with_system(chat: Chat, system: Any) -> Chat:
    """The chat with `system` as its system message, if it has none or an empty one."""
    if not isinstance(system, str | list | None):
        raise ChatError(f"its system message, {system!r:.60}, is not text")
    others = [message for message in chat if message["role"] not in _SYSTEM_ROLES]
    if not system or any(m.get("content") for m in chat if m["role"] in _SYSTEM_ROLES):
        return chat
    return [{"role": "system", "content": system}, *others]


def alpaca_chat(instruction: Any, given: Any, output: Any, history: Any) -> Chat:
    """The question is the instruction and its input. `history` holds earlier pairs of turns."""
    history = parsed(history or "[]") if isinstance(history, str) else history or []
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in history):
        raise ChatError(f"its history, {history!r:.60}, is not a list of [question, answer] pairs")
    if not all(isinstance(text, str | int | float | None) for text in (instruction, given)):
        raise ChatError("its instruction or its input is not text")
    texts = [str(text) for text in (instruction, given) if not is_null(text)]
    question = "\n\n".join(text for text in texts if text.strip())
    if not question or is_null(output):
        raise ChatError(f"it has no {'output' if question else 'instruction'}")
    return [
        {"role": role, "content": content}
        for pair in (*history, (question, output))
        for role, content in zip(("user", "assistant"), pair, strict=True)
    ]


def row_variables(tools: Any, variables: Any) -> dict[str, Any]:
    """What one row's "tools" and "chat_template_kwargs" give to the template, as in TRL."""
    if isinstance(tools, str):
        tools = parsed(tools or "[]")
    if isinstance(variables, str):
        variables = parsed(variables or "{}")
    if not isinstance(tools, list | tuple | None):
        raise ChatError(f"its tools, {tools!r:.60}, are not a list")
    if not isinstance(variables, Mapping | None):
        raise ChatError(f"its chat_template_kwargs, {variables!r:.60}, are not a mapping")
    tools = [parsed(tool) if isinstance(tool, str) else tool for tool in tools or ()]
    return {**({"tools": tools} if tools else {}), **(variables or {})}


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ChatError(f"{text!r:.60} is plain text, where JSON was expected") from None
