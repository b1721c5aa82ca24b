"""Find a message, a call or the tools that a template leaves out of the text.

Most templates drop by a chat's shape, such as its roles. So a copy of the chat gets a number in
place of each text and call, and is rendered: whatever number is missing was dropped. Few chats need
that: a short one if its shape is new, and a long one if it is the longest yet, or has a message
with new neighbours.

A template may also drop by a message's words or a call's id. So the end of each text and the name
of each call are looked up in the rendered chat. One that is missing was dropped or rewritten, and a
render with a number in its place alone tells which.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from hfplug.chat import sandbox
from hfplug.chat.cleaning import Message
from hfplug.chat.forms import ALLOW_DROPPED, TemplateForms, has_text
from hfplug.chat.options import Chat, Variables

_SHORT_CHAT = 12  # messages
_MOST_SHAPES = 20_000  # then they are learned again
_ENDING = 48  # characters of a text that are looked up
_MOST_SUSPECTS = 4  # in one chat, as each costs a render
_NUMBER = "90417{}52868"
_NUMBERS = re.compile(_NUMBER.format(r"\d+?"))
_WORDS = re.compile(r"\w+|\S")
_CALL_TEXT = "the text beside the tool calls of "
_ARGUMENTS = "the arguments of a tool call of "
_NO_WORDS = re.compile(r"role|name|(.*_)?id|.*(reason|think).*")  # keys of a message
_TEXT_KEYS = ("text", "value", "refusal", "parts")
# A switch such as /no_think, or reasoning with no answer after it
_ONLY_REASONING = re.compile(r"(?is)/\w*think|[<\[]\W*(think|channel|reason).*[>\]]")
_as_json_string = json.JSONEncoder(ensure_ascii=False).encode


class _Piece(NamedTuple):
    """A text or a call of a chat."""

    turn: int
    what: str
    text: str


class DroppedCheck:
    """For one template and its variables. It remembers the shapes that lose nothing."""

    def __init__(self, source: str, forms: TemplateForms, add_generation_prompt: bool) -> None:
        self._source, self._forms, self._prompted = source, forms, add_generation_prompt
        self._whole: set[Hashable] = set()
        self._longest = _SHORT_CHAT

    def reason(self, chat: Chat, variables: Variables, text: str) -> str | None:
        """What `text`, which is the rendered chat, lacks of it."""
        lost = self._by_shape(chat, variables, text)
        if not lost and not self._has_all_endings(chat, text):
            lost = self._by_words(chat, variables, text)
        if not lost:
            return None
        return (
            f"the chat template drops {lost.what}message {lost.turn}, whose role is "
            f"{chat[lost.turn]['role']!r}. {ALLOW_DROPPED}"
        )

    def _by_shape(self, chat: Chat, variables: Variables, text: str) -> _Piece | None:
        shapes = _shapes(chat)
        if len(chat) <= self._longest and shapes <= self._whole:
            return None
        copy, pieces = _numbered(chat, lambda place: True)
        if (numbered := self._render(copy, variables)) is None:  # it takes only certain words
            return self._first(piece for piece in pieces if piece.text.strip() not in text)
        found = set(_NUMBERS.findall(numbered))
        if lost := self._first(p for at, p in enumerate(pieces) if _NUMBER.format(at) not in found):
            return lost
        if len(self._whole) > _MOST_SHAPES:
            self._whole = set()
        self._whole |= shapes
        self._longest = max(self._longest, len(chat))
        return None

    def _has_all_endings(self, chat: Chat, text: str) -> bool:
        """A quick test of whether the text has the contents and the calls' names, in order."""
        at, find = 0, text.find
        quoted: set[str] = set()  # the roles whose contents are written as JSON strings
        for message in chat:
            content, calls = message.get("content"), message.get("tool_calls")
            if content and not (calls and self._forms.takes_call_text_as_reasoning):
                role = message["role"]
                for own in (content,) if type(content) is str else _texts(content):
                    ending = own.rstrip()[-_ENDING:].rpartition("</think>")[2].lstrip()
                    if role in quoted or (found := find(ending, at)) < 0:
                        ending = _as_json_string(ending)[1:-1]
                        if (found := find(ending, at)) < 0:
                            return False
                        quoted.add(role)
                    if not calls and role != "system":  # templates move those to later places
                        at = found + len(ending)
            for call in calls or ():
                name = _name(call)
                if (found := find(name, at)) < 0:
                    return False
                at = found + len(name)
        return True

    def _by_words(self, chat: Chat, variables: Variables, text: str) -> _Piece | None:
        _, pieces = _numbered(chat, lambda place: False)
        words = [
            _WORDS.findall(piece.text.rpartition("</think>")[2].casefold())
            if self._must_stay(piece) and not _ONLY_REASONING.fullmatch(piece.text.strip())
            else []
            for piece in pieces
        ]
        lacking = Counter(word for own in words for word in own)
        lacking -= Counter(_WORDS.findall(text.casefold()))
        shares = [sum(word in lacking for word in own) / (len(own) or 1) for own in words]
        suspects = sorted(filter(shares.__getitem__, range(len(pieces))), key=lambda i: -shares[i])
        if not suspects or (whole := self._render(chat, variables)) is None:
            return None
        for place in suspects[:_MOST_SUSPECTS]:
            other = self._render(_numbered(chat, place.__eq__)[0], variables)
            if other is not None:
                rest = other.replace(_NUMBER.format(place), "")
                if rest == other or len(whole) <= len(rest):  # its own words added nothing
                    return pieces[place]
        return None

    def _first(self, lost: Iterable[_Piece]) -> _Piece | None:
        return next(filter(self._must_stay, lost), None)

    def _must_stay(self, piece: _Piece) -> bool:
        return piece.what != _CALL_TEXT or not self._forms.takes_call_text_as_reasoning

    def _render(self, chat: Chat, variables: Variables) -> str | None:
        try:
            return sandbox.render(self._source, variables, False, chat, self._prompted)[0]
        except Exception:  # a template is a program, and can raise anything
            return None


def dropped_tools(source: str, tools: list[Any], chat: Chat, text: str) -> str | None:
    """Why a row's own tools are lost. Many data sets also list them in the first message."""
    names = [_name(tool) for tool in tools if isinstance(tool, dict)]
    if "tools" in sandbox.variables_of(source):
        is_kept = not names or not names[0].isascii() or names[0] in text
    else:
        listed = str(chat[0].get("content")) if chat[0]["role"] != "user" else ""
        is_kept = any(names) and all(name in listed for name in names)
    return None if is_kept else f"the chat template drops the row's tools. {ALLOW_DROPPED}"


def _name(call_or_tool: Message) -> str:
    function = call_or_tool.get("function")
    name = (function if isinstance(function, dict) else call_or_tool).get("name")
    return name if isinstance(name, str) else ""


def _has_arguments(call: Message) -> bool:
    function = call.get("function")
    arguments = (function if isinstance(function, dict) else call).get("arguments")
    return bool(arguments) and arguments != "{}"


def _texts(content: Any) -> list[str]:
    return [part["text"] for part in content if has_text(part)] if type(content) is list else []


def _shapes(chat: Chat) -> set[Hashable]:
    """A short chat's whole shape, or each message of a long one with its neighbours."""
    kinds: list[Hashable] = [
        (
            message["role"],
            _parts(content) if type(content := message.get("content")) is list else not content,
            "tool_calls" in message and tuple(map(_has_arguments, message["tool_calls"])),
            tuple(message),
        )
        for message in chat
    ]
    if len(chat) <= _SHORT_CHAT:
        return {tuple(kinds)}
    # Many templates treat the messages before the last question differently.
    asked = next((at for at in reversed(range(len(chat))) if chat[at]["role"] == "user"), 0)
    is_earlier = [True] * asked + [False] * (len(chat) - asked)
    return set(zip(is_earlier, [None, *kinds], kinds, [*kinds[1:], None], strict=False))


def _parts(parts: list[Any]) -> Hashable:
    return tuple(has_text(part) and bool(part["text"]) for part in parts)


def _numbered(chat: Chat, is_chosen: Callable[[int], bool]) -> tuple[Chat, list[_Piece]]:
    """A copy in which each chosen piece is replaced by its number, and a list of all pieces."""
    pieces: list[_Piece] = []

    def number(turn: int, what: str, value: Any) -> Any:
        pieces.append(_Piece(turn, what, value if isinstance(value, str) else ""))
        return _NUMBER.format(len(pieces) - 1) if is_chosen(len(pieces) - 1) else value

    def numbered_data(turn: int, what: str, data: Any) -> Any:
        if not (word := number(turn, what, None)):
            return data
        return f'{{"key": "{word}"}}' if isinstance(data, str) else {"key": word}

    def numbered_call(turn: int, call: Message) -> Message:
        is_nested = isinstance(call.get("function"), dict)
        function = dict(call["function"] if is_nested else call)
        if "name" in function or not _has_arguments(call):
            function["name"] = number(turn, "a tool call of ", function.get("name"))
        if _has_arguments(call):
            function["arguments"] = numbered_data(turn, _ARGUMENTS, function["arguments"])
        return call | {"function": function} if is_nested else function

    def numbered_message(turn: int, message: Message) -> Message:
        copy, content, what = dict(message), message.get("content"), ""
        if "tool_calls" in message:
            copy["tool_calls"] = [numbered_call(turn, call) for call in message["tool_calls"]]
            what = _CALL_TEXT
        if _texts(content):
            copy["content"] = [
                p | {"text": number(turn, what, p["text"])} if has_text(p) and p["text"] else p
                for p in message["content"]
            ]
        elif isinstance(content, str) and content:
            copy["content"] = number(turn, what, content)
        elif content and message["role"] == "tool":  # its result as data
            copy["content"] = numbered_data(turn, what, content)
        elif not content and "tool_calls" not in message:  # its words may have another key
            for key, value in message.items():
                is_text = isinstance(value, str) or (key == "parts" and isinstance(value, list))
                may_hold_words = (
                    not _NO_WORDS.fullmatch(key) if content is None else key in _TEXT_KEYS
                )
                if is_text and value and may_hold_words:
                    what = f'"{key}", in place of which it expects "content", from '
                    copy[key] = number(turn, what, value)
        return copy

    return [numbered_message(turn, message) for turn, message in enumerate(chat)], pieces
