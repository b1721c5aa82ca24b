"""Find a message or a call that a template leaves out of the text.

A copy of the chat gets a number in place of each text and call, and is rendered. Whatever number is
missing was dropped. That depends on a chat's shape and not on its words, so few chats need the
extra render: a short one if its shape is new, and a long one if it is the longest yet, or has a
message with new neighbours.
"""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from hfplug.chat import sandbox
from hfplug.chat.cleaning import Message
from hfplug.chat.forms import ALLOW_DROPPED, TemplateForms, has_text
from hfplug.chat.options import Chat, Variables

_SHORT_CHAT = 12  # messages
_MOST_SHAPES = 20_000  # then they are learned again
_NUMBER = "90417{}52868"
_NUMBERS = re.compile(_NUMBER.format(r"\d+?"))
_CALL_TEXT = "the text beside the tool calls of "
_NO_WORDS = re.compile(r"role|name|(.*_)?id|.*(reason|think).*")  # keys of a message


class _Piece(NamedTuple):
    """A text or a call of a chat, which has a number in the copy."""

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
        shapes = _shapes(chat)
        if len(chat) <= self._longest and shapes <= self._whole:
            return None
        pieces: list[_Piece] = []
        copy = [_numbered(message, turn, pieces) for turn, message in enumerate(chat)]
        try:
            numbered = sandbox.render(self._source, variables, False, copy, self._prompted)[0]
        except Exception:  # it takes only certain words, so the chat's own must be found
            return self._first(chat, (piece for piece in pieces if piece.text.strip() not in text))
        found = set(_NUMBERS.findall(numbered))
        lost = (piece for at, piece in enumerate(pieces) if _NUMBER.format(at) not in found)
        if reason := self._first(chat, lost):
            return reason
        if len(self._whole) > _MOST_SHAPES:
            self._whole = set()
        self._whole |= shapes
        self._longest = max(self._longest, len(chat))
        return None

    def _first(self, chat: Chat, lost: Iterator[_Piece]) -> str | None:
        for turn, what, _ in lost:
            if what == _CALL_TEXT and self._forms.takes_call_text_as_reasoning:
                continue
            return (
                f"the chat template drops {what}message {turn}, whose role is "
                f"{chat[turn]['role']!r}. {ALLOW_DROPPED}"
            )
        return None


def _shapes(chat: Chat) -> set[Hashable]:
    """A short chat's whole shape, or each message of a long one with its neighbours."""
    kinds: list[Hashable] = [
        (
            message["role"],
            _parts(content) if type(content := message.get("content")) is list else not content,
            "tool_calls" in message and len(message["tool_calls"]),
            tuple(message),
        )
        for message in chat
    ]
    if len(chat) <= _SHORT_CHAT:
        return {tuple(kinds)}
    # Many templates write otherwise what comes before the last question.
    asked = next((at for at in reversed(range(len(chat))) if chat[at]["role"] == "user"), 0)
    is_earlier = [True] * asked + [False] * (len(chat) - asked)
    return set(zip(is_earlier, [None, *kinds], kinds, [*kinds[1:], None], strict=False))


def _parts(parts: list[Any]) -> Hashable:
    return tuple(has_text(part) and bool(part["text"]) for part in parts)


def _numbered(message: Message, turn: int, pieces: list[_Piece]) -> Message:
    """A copy with numbers. It adds what they stand for to `pieces`."""

    def number(what: str, text: Any) -> str:
        pieces.append(_Piece(turn, what, text if isinstance(text, str) else ""))
        return _NUMBER.format(len(pieces) - 1)

    copy, content = dict(message), message.get("content")
    if "tool_calls" in message:
        copy["tool_calls"] = []
        for call in message["tool_calls"]:
            is_nested = isinstance(call.get("function"), dict)
            function = call["function"] if is_nested else call
            word = number("a tool call of ", function.get("name"))
            is_string = isinstance(function.get("arguments"), str)
            arguments = f'{{"key": "{word}"}}' if is_string else {"key": word}
            function = function | {"name": word, "arguments": arguments}
            copy["tool_calls"].append(call | {"function": function} if is_nested else function)
    what = _CALL_TEXT if "tool_calls" in message else ""
    if isinstance(content, list) and any(map(has_text, content)):
        copy["content"] = [
            part | {"text": number(what, part["text"])} if has_text(part) and part["text"] else part
            for part in content
        ]
    elif isinstance(content, str) and content:
        copy["content"] = number(what, content)
    elif content and message["role"] == "tool":  # its result as data
        copy["content"] = {"key": number(what, None)}
    elif content is None and "tool_calls" not in message:  # its words may have another key
        for key, value in message.items():
            is_text = isinstance(value, str) or (key == "parts" and isinstance(value, list))
            if is_text and value and not _NO_WORDS.fullmatch(key):
                copy[key] = number(f'"{key}", in place of which it expects "content", from ', value)
    return copy
