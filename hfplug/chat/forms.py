"""Give each message the form that a template needs.

Templates differ in what they take: a call's arguments as an object or as a string, no content as a
missing key or as a null, a content as a string or as a list of parts. Given the wrong form, many
drop the value, print it as Python would, or escape it twice. A few small chats show what a template
takes. A message whose form it takes is left as it is.
"""

import json
import re
from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, TypeVar

from hfplug.chat import sandbox
from hfplug.chat.cleaning import OPTIONAL_ROLES, Message, as_calls, standard_call
from hfplug.chat.options import Chat, ChatError, Variables

_Answer = TypeVar("_Answer")

OR_ALLOW = "or pass allow_dropped=True to go without it"
ALLOW_DROPPED = f"Use a chat_template that writes it, {OR_ALLOW}"

_WORD, _OTHER_WORD, _NAME = "904170", "904171", "904172"  # no change of case alters digits
_ARGUMENTS = {"key": _WORD}
_CALL_ID = "a1b2c3d4e"  # Mistral's templates ask for nine characters
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
_TOOL = {"type": "function", "function": {"name": "f", "description": "F.", "parameters": _SCHEMA}}
_ABSENT: Message = {}
_NULL: Message = {"content": None}
_EMPTY: Message = {"content": ""}
_MEDIA = ("image", "image_url", "audio", "input_audio", "video", "file")
_REASONING = ("thinking", "reasoning", "redacted_thinking")


def _remembered(method: Callable[..., _Answer]) -> Callable[..., _Answer]:
    @wraps(method)
    def ask(self: "TemplateForms", *arguments: Hashable) -> _Answer:
        key = method, *arguments
        if key not in self.answers:
            self.answers[key] = method(self, *arguments)
        answer: _Answer = self.answers[key]
        return answer

    return ask


class TemplateForms:
    """What one template takes. Each question is put to it once, when a chat first raises it."""

    def __init__(self, source: str, variables: Variables) -> None:
        self._source, self._variables = source, variables
        self.answers: dict[Hashable, Any] = {}
        self._usual_roles: set[str] = set()  # whose text needs no change

    def fit(self, chat: Chat, allow_dropped: bool) -> Chat:
        """Raises ChatError if a message has no such form, or would lose a part in it."""
        usual = self._usual_roles
        return [
            message
            if message["role"] in usual
            and type(message.get("content")) is str
            and "function_call" not in message
            and ("tool_calls" not in message or self._has_fitting_calls(message))
            else self._fit_message(message, allow_dropped)
            for message in chat
        ]

    def _has_fitting_calls(self, message: Message) -> bool:
        """A quick test for the usual calls, beside a content that is a string."""
        for call in message["tool_calls"]:
            function = call.get("function")
            if type(function) is not dict or "type" not in call:
                return False
            kind = type(function.get("arguments"))
            if kind is not (self._arguments_type or (str if kind is str else dict)):
                return False
        return bool(message["content"]) or self._for_empty is _EMPTY

    @_remembered
    def needs_parts(self, role: str) -> bool:
        """Some templates for images and text drop a content that is a string."""
        return _WORD not in self._with_content(role, _WORD) and self._takes_parts(role, 1)

    @cached_property
    def takes_call_text_as_reasoning(self) -> bool:
        """Whether the text beside a call is written as the reasoning is, as for gpt-oss."""
        call = self._fit_call(_call(_ARGUMENTS))
        as_text = self._with_call({"content": _OTHER_WORD}, call)
        as_reasoning = {"thinking": _OTHER_WORD, "reasoning_content": _OTHER_WORD}
        return _OTHER_WORD in as_text and as_text == self._with_call(as_reasoning, call)

    def _fit_message(self, message: Message, allow_dropped: bool) -> Message:
        message, role, content = dict(message), message["role"], message.get("content")
        if role not in self._usual_roles:
            if role in OPTIONAL_ROLES and not self._knows_role(role):
                role = message["role"] = OPTIONAL_ROLES[role]
            elif not self.needs_parts(role):
                self._usual_roles.add(role)
        if "function_call" in message and not self._reads_function_call:  # OpenAI's older form
            older = list(map(standard_call, as_calls(message.pop("function_call"))))
            message = ({"tool_calls": older} if older else {}) | message
        if "tool_calls" in message:
            message["tool_calls"] = list(map(self._fit_call, message["tool_calls"]))
            if not content:
                way = self._for_absent if content is None else self._for_empty
                if not way:
                    message.pop("content", None)
                message |= way
                return message
        if content is not None:
            message["content"] = self._fit_content(role, content, allow_dropped)
        return message

    def _fit_content(self, role: str, content: Any, allow_dropped: bool) -> Any:
        if not isinstance(content, str):
            if (parts := _as_parts(role, content)) is not None:
                return self._fit_parts(role, parts, allow_dropped)
            if isinstance(content, dict | list) and self._takes_data(role):
                return content
            content = _as_json(content)
        return [_text_part(content)] if self.needs_parts(role) else content

    def _fit_parts(self, role: str, parts: list[Message], allow_dropped: bool) -> Any:
        texts = [part["text"] for part in parts if has_text(part)]
        takes_parts = self._takes_parts(role, 2 if len(texts) > 1 else 1)
        for part in () if allow_dropped else parts:
            kind = str(part.get("type"))
            if has_text(part) or (takes_parts and kind in _REASONING):
                continue
            if not (takes_parts and self._writes_part(role, part)):
                raise ChatError(
                    f"the chat template drops a part of type {kind!r} from a message of the role "
                    f"{role!r}. {ALLOW_DROPPED}"
                )
        return parts if takes_parts else self._fit_content(role, "".join(texts), allow_dropped)

    def _fit_call(self, call: Message) -> Message:
        function = call.get("function")
        holder = function if isinstance(function, dict) else call
        is_nested, arguments = holder is not call, holder.get("arguments")
        has = is_nested, "type" in call, arguments is not None
        if not all(has) and not self._writes_call_with(*has):
            return self._fit_call(standard_call(call))
        needed = self._arguments_type
        if arguments is None or needed is None or isinstance(arguments, str) == (needed is str):
            return call
        changed = {"arguments": _as_json(arguments) if needed is str else _as_object(arguments)}
        return call | ({"function": call["function"] | changed} if is_nested else changed)

    @cached_property
    def _arguments_type(self) -> type | None:
        """What a call's arguments must be, or None if a string and an object do equally well."""
        string = _as_json(_ARGUMENTS)
        objects, strings = (
            [self._with_call(empty, _call(arguments)) for empty in (_ABSENT, _NULL, _EMPTY)]
            for arguments in (_ARGUMENTS, string)
        )
        if written := [t for t in objects if _WORD in t and repr(_ARGUMENTS) not in t]:
            return None if written[0] in strings else dict
        return str if any(string in text for text in strings) else None

    @cached_property
    def _for_absent(self) -> Message:
        return self._no_content(_ABSENT, _NULL, _EMPTY)

    @cached_property
    def _for_empty(self) -> Message:
        return self._no_content(_EMPTY, _ABSENT, _NULL)

    def _no_content(self, *ways: Message) -> Message:
        """The first of these ways to say that a message with calls has no text which works."""
        call, before = self._fit_call(_call(_ARGUMENTS)), self._render([self._question])

        def merit(way: Message) -> tuple[bool, bool]:
            text = self._with_call(way, call)
            is_clean = bool(text) and text.count("None") <= before.count("None")
            return _NAME in text or _WORD in text, is_clean

        return max(ways, key=merit)

    @_remembered
    def _writes_call_with(self, is_nested: bool, has_type: bool, has_arguments: bool) -> bool:
        function = self._fit_call(_call(_ARGUMENTS))["function"]
        function = function if has_arguments else {"name": _NAME}
        call = {"id": _CALL_ID} | ({"function": function} if is_nested else function)
        call |= {"type": "function"} if has_type else {}
        text = self._with_call(self._for_absent, call)
        return _NAME in text or _WORD in text

    @cached_property
    def _reads_function_call(self) -> bool:
        return bool(re.search(r"\.function_call\b|['\"]function_call['\"]", self._source))

    @_remembered
    def _knows_role(self, role: str) -> bool:
        """Many templates write whatever role they are given, so it must also be named."""
        is_named = re.search(rf"\brole\b[^%}}]*['\"]{role}['\"]", self._source)
        return bool(is_named) and _WORD in self._with_content(role, _WORD)

    @_remembered
    def _takes_parts(self, role: str, count: int) -> bool:
        """Some templates write only the first part."""
        words = [_WORD, _OTHER_WORD][:count]
        text = self._with_content(role, parts := list(map(_text_part, words)))
        is_printed = repr(parts) in text or _as_json(parts) in text
        return all(word in text for word in words) and not is_printed

    @_remembered
    def _takes_data(self, role: str) -> bool:
        """Whether a content may be an object, as a tool's result often is."""
        text = self._with_content(role, _ARGUMENTS)
        return _WORD in text and repr(_ARGUMENTS) not in text

    def _writes_part(self, role: str, part: Message) -> bool:
        key = "part", role, str(part.get("type")), *part
        if key not in self.answers:
            alone = [_text_part(_WORD)]
            text = self._with_content(role, [part, *alone])
            self.answers[key] = text != self._with_content(role, alone)
        return bool(self.answers[key])

    def _with_content(self, role: str, content: Any) -> str:
        """The text of a small chat that has this message in a fitting place."""
        message = {"role": role, "content": content}
        standard = OPTIONAL_ROLES.get(role, role)
        if standard == "tool":
            call = self._fit_call(_call({}))
            asking = {"role": "assistant", **self._for_absent, "tool_calls": [call]}
            return self._render([self._question, asking, message | {"tool_call_id": _CALL_ID}])
        if standard == "user":
            return self._render([message])
        chat = [self._question, message]
        return self._render(chat[::-1] if standard == "system" else chat)

    @cached_property
    def _question(self) -> Message:
        return {"role": "user", "content": self._fit_content("user", "Why?", False)}

    def _with_call(self, fields: Message, call: Message) -> str:
        return self._render([self._question, {"role": "assistant", **fields, "tool_calls": [call]}])

    def _render(self, chat: Chat) -> str:
        """The text, which is empty if the template refuses the chat with and without tools."""
        for variables in (self._variables, {**self._variables, "tools": [_TOOL]}):
            try:
                return sandbox.render(self._source, variables, False, chat, False)[0]
            except Exception:  # a template is a program, and can raise anything
                continue
        return ""


def has_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _as_parts(role: str, content: Any) -> list[Message] | None:
    """None if the content is no list of parts, but data."""
    if not isinstance(content, list):
        return None
    if OPTIONAL_ROLES.get(role, role) == "tool":  # whose result may be any list
        kinds = {str(part.get("type")) if isinstance(part, dict) else None for part in content}
        return content if content and kinds <= {"text", *_MEDIA} else None
    parts = [_text_part(part) if isinstance(part, str) else part for part in content]
    if not all(isinstance(part, dict) for part in parts):
        return None
    return [
        part if "type" in part or not has_text(part) else {"type": "text", **part} for part in parts
    ]


def _text_part(text: str) -> Message:
    return {"type": "text", "text": text}


def _call(arguments: Any) -> Message:
    return {"id": _CALL_ID, "type": "function", "function": {"name": _NAME, "arguments": arguments}}


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        raise ChatError(f"{value!r:.60} is neither text nor JSON data") from None


def _as_object(arguments: str) -> Any:
    value: Any = arguments
    try:
        while isinstance(value, str):  # some are encoded twice
            value = json.loads(value.strip() or "{}")
    except (ValueError, RecursionError):
        raise ChatError(
            f"the chat template needs a tool call's arguments as an object, and {arguments!r:.60} "
            "is not JSON"
        ) from None
    return {} if value is None else value
