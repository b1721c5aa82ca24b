"""Learn the header and the ending of each kind of turn, from a small chat that ends with one."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from hfplug.chat.compiler import Output, Part
from hfplug.chat.options import Chat
from hfplug.chat.turns.format import PROBE, WORD, WORDS, TurnFormat, probe_content
from hfplug.chat.turns.prefixes import Prefixes

RenderParts = Callable[[Chat, bool], Output]

_MOST_KINDS = 1000
_CALL_ID = "probe0000"  # Mistral's templates ask for nine characters


class _Kind(NamedTuple):
    """What decides a turn's frame."""

    previous_role: str | None
    has_content: bool
    has_reasoning: bool
    calls: int


@dataclass(frozen=True)
class Frame:
    """What the template writes around a turn, within its message's part of the text."""

    headers: list[str]  # those that it may have, the longest first
    endings: dict[str, int]  # each tag that may end the turn, and how often the turn may hold it
    closing: str  # what follows the content, for a turn that ends with no tag
    opening: str  # the tag or character that the turn starts with, if it is not the message's own


class Frames:
    """Those of one template. Threads may share it: a race can only learn a frame twice."""

    def __init__(self, format: TurnFormat, render: RenderParts, in_parts: bool) -> None:
        self._format, self._render, self._in_parts = format, render, in_parts
        self._known: dict[tuple[Any, ...], Frame | None] = {}

    def of(self, chat: Chat, turn: int) -> Frame | None:
        message = chat[turn]
        kind: tuple[Any, ...] = (
            chat[turn - 1]["role"] if turn else None,
            bool(message.get("content")),
            "reasoning_content" in message or "thinking" in message,
            len(message.get("tool_calls") or ()),
        )
        if kind in self._known:
            return self._known[kind]
        frame = self._learn_with_later_calls(_Kind(*kind))
        if len(self._known) < _MOST_KINDS:
            self._known[kind] = frame
        return frame

    def _learn_with_later_calls(self, kind: _Kind) -> Frame | None:
        """DeepSeek R1 ends each call like a turn, except for the chat's first."""
        frame = self._learn(kind)
        if frame and kind.calls > 1 and (later := self._learn(kind._replace(previous_role="tool"))):
            return replace(frame, endings=dict(Counter(frame.endings) | Counter(later.endings)))
        return frame

    def _learn(self, kind: _Kind) -> Frame | None:
        """A template may drop the calls, or be unable to prompt for a turn after this role."""
        for calls, role in product((kind.calls, 0), (kind.previous_role, "user")):
            frame = self._try_forms(kind._replace(calls=calls, previous_role=role))
            if frame and (frame.endings or calls == kind.calls):
                return frame
        return None

    def _try_forms(self, kind: _Kind) -> Frame | None:
        """Templates differ in the form of a call that they take."""
        for arguments in ({"key": PROBE}, f'{{"key": "{PROBE}"}}'):
            for no_content in (probe_content("", self._in_parts), None):
                with suppress(Exception):  # a template can raise anything
                    if frame := self._frame_of(_probe(kind, self._in_parts, arguments, no_content)):
                        return frame
        return None

    def _frame_of(self, chat: Chat) -> Frame | None:
        """That of the chat's last message."""
        format, turn = self._format, len(chat) - 1
        has_calls = "tool_calls" in chat[turn]
        text, _, parts = self._render(chat, False)
        turns = [place for place, message in enumerate(chat) if message["role"] == "assistant"]
        if (places := parts_of_turns(turns, parts)) is None:
            return None
        _, first, stop = parts[places[turn]]
        if has_calls and PROBE not in WORD.sub("", text[first:stop]):
            return None  # the template ignores a call in this form
        prefixes = Prefixes(format, lambda *given: self._render(*given)[0], chat, text, False)
        start = prefixes.start(turn)
        if not (headers := self._headers(prefixes, first, start)):
            return None
        end = prefixes.end(turn, max(first, start))
        own = text[max(first, start) : min(end, stop)]
        lead = re.split(f"{PROBE}|probe", own)[0].strip()
        opening = tag[0] if (tag := format.tags.match(lead)) else lead[:1]
        last, in_history = format.last_tag(own), format.last_tag(format.end_of_turn)
        if in_history or (last and has_calls):
            endings = {tag: own.count(tag) + (tag != last) for tag in (last, in_history) if tag}
            return Frame(headers, endings, "", opening)
        if has_calls or end > stop or WORDS[1] not in own:
            return None
        return Frame(headers, {}, own.rpartition(WORDS[1])[2], opening)

    def _headers(self, probe: Prefixes, first: int, start: int) -> list[str]:
        """The last turn's part begins at `first`, and the turn at `start` if that was found."""
        usual, before = self._format.header, probe.chat[:-1]
        if start < 0:
            return [usual] if usual or (before and before[-1]["role"] == "user") else []
        headers = {probe.text[first:start]}
        prompt = probe.render(before, True) if before else ""
        if prompt.startswith(probe.text[:first]):
            headers.update(prompt[first:cut] for cut in self._format.cuts(prompt) if cut >= first)
        if usual:  # a header that is cut shorter could be another role's
            headers = {h for h in headers if not (h and usual.startswith(h))} | {usual}
        return sorted(headers, key=len, reverse=True)


def parts_of_turns(turns: list[int], parts: list[Part]) -> dict[int, int] | None:
    """For each of the assistant's messages, the place of its part. They must pair off in order."""
    places = [place for place, part in enumerate(parts) if part[0] == "assistant"]
    return dict(zip(turns, places, strict=True)) if len(turns) == len(places) else None


def _probe(kind: _Kind, in_parts: bool, arguments: Any, no_content: Any) -> Chat:
    """A short chat that ends with a turn of this kind."""

    def message(role: str, word: str = WORDS[0], calls: int = 0) -> dict[str, Any]:
        content = probe_content(word, in_parts) if word or not calls else no_content
        function = {"name": "probe", "arguments": arguments}
        call = {"id": _CALL_ID, "type": "function", "function": function}
        fields = {"tool_calls": [call] * calls} if calls else {}
        return {"role": role, "content": content, **fields}

    turn = message("assistant", WORDS[1] if kind.has_content or not kind.calls else "", kind.calls)
    if kind.has_reasoning:
        turn |= dict.fromkeys(("reasoning_content", "thinking"), WORDS[2])
    match kind.previous_role:
        case None:
            return [turn]
        case "user" | "system" | "developer" as role:
            return [message(role), turn]
        case "assistant":
            return [message("user"), message("assistant"), turn]
        case role:
            answer = message(role) | {"name": "probe", "tool_call_id": _CALL_ID}
            return [message("user"), message("assistant", "", calls=1), answer, turn]
