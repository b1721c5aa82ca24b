"""Find all turns from one render, which tells what the template wrote for each message.

A turn lies within its message's part of the text, after a header and up to an ending. These are
learned once for each kind of turn, from a small chat that ends with one of that kind. All else
stays out, whatever the template puts between the turns or around them.
"""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from hfplug.chat.compiler import Output, Part
from hfplug.chat.options import Chat, ChatError
from hfplug.chat.turns.format import (
    PROBE,
    WORD,
    WORDS,
    Render,
    Span,
    learn_format,
    probe_chat,
    probe_content,
)
from hfplug.chat.turns.prefixes import Prefixes

Message = dict[str, Any]
RenderParts = Callable[[Chat, bool], Output]

_ANSWERS = [1, 3, 5]  # in the plain chat
_MOST_KINDS = 1000
_CALL_ID = "probe0000"  # Mistral's templates ask for nine characters


class _Kind(NamedTuple):
    """All about a turn that decides its frame."""

    previous_role: str | None = "user"
    has_content: bool = True
    has_reasoning: bool = False
    calls: int = 0


@dataclass(frozen=True)
class _Frame:
    headers: list[str]  # the longest first
    endings: dict[str, int]  # each tag that may end the turn, and how often the turn may hold it
    closing: str  # what follows the content, for a turn that ends with no tag


class _Quoted(Exception):
    """A part holds more headers or end-of-turn tokens than its turn accounts for."""


class TurnFinder:
    """For one template with its settings. Raises ChatError if even a plain chat defeats it."""

    def __init__(
        self, render: Render, with_parts: RenderParts, eos_token: str | None, in_parts: bool
    ) -> None:
        self._with_parts, self._in_parts = with_parts, in_parts
        self._frames: dict[tuple[Any, ...], _Frame | None] = {}
        chat = probe_chat(in_parts)
        self._format = format = learn_format(render, eos_token, chat)
        text = render(chat, False)
        before_answer = WORD.split(text)[1]
        prompts = _beginnings(format.generation_prompt, format.cuts(format.generation_prompt))
        self._history_header = next((prompt for prompt in prompts if prompt in before_answer), "")
        if format.generation_prompt and not self._history_header:
            raise ChatError("an answer does not follow its generation prompt in the text")
        self._prefix_fault = None
        try:
            self._check(text, self.by_prefixes(render, chat, _ANSWERS, text, False))
        except ChatError as error:
            self._prefix_fault, output = str(error), with_parts(chat, False)
            if not (spans := self.by_parts(with_parts, chat, _ANSWERS, _ANSWERS, output)):
                raise
            self._check(text, spans)

    def _check(self, text: str, spans: list[Span]) -> None:
        """Each span of the plain chat must hold its answer, and no header."""
        if [WORD.findall(text[start:end]) for start, end in spans] != [
            [WORDS[t]] for t in _ANSWERS
        ]:
            raise ChatError("what follows the generation prompt is not the assistant's message")
        if not self._format.generation_prompt and text[spans[0][0] : text.index(WORDS[1])].strip():
            raise ChatError(
                "the template writes a header for the assistant but no generation prompt"
            )

    def by_prefixes(
        self, render: Render, chat: Chat, turns: list[int], text: str, prompted: bool
    ) -> list[Span]:
        if self._prefix_fault:
            raise ChatError(self._prefix_fault)
        return Prefixes(self._format, render, chat, text, prompted).spans(turns)

    def by_parts(
        self,
        render: RenderParts,
        chat: Chat,
        turns: list[int],
        chosen: list[int],
        output: Output,
        prompted: bool = False,
        prompt_reads_chat: bool = False,
    ) -> list[Span] | None:
        """The spans of the `chosen` turns, or None if the parts do not show them."""
        headers = self._own_headers(render, chat) if prompt_reads_chat else []
        try:
            return self._spans(chat, turns, chosen, output, headers, may_quote=True)
        except _Quoted:
            pass
        # Either the assistant quotes such a token, or the template adds a turn of its own. With
        # the quotes disguised, the text has the same layout and only the template's tokens.
        tags = {tag for frame in list(self._frames.values()) if frame for tag in frame.endings}
        endings = re.compile("|".join(map(re.escape, filter(None, [self._history_header, *tags]))))
        disguised = [_disguised(m, endings) if m["role"] == "assistant" else m for m in chat]
        other = render(disguised, prompted)
        if len(other[0]) != len(output[0]):
            return None
        return self._spans(disguised, turns, chosen, other, headers, may_quote=False)

    def _spans(
        self,
        chat: Chat,
        turns: list[int],
        chosen: list[int],
        output: Output,
        own_headers: list[str],
        may_quote: bool,
    ) -> list[Span] | None:
        text, _, parts = output
        if (places := parts_of_turns(turns, parts)) is None:
            return None
        spans = []
        for turn in chosen:
            place = places[turn]
            _, first, stop = parts[place]
            if (frame := self._frame(chat, turn)) is None:
                return None
            headers = frame.headers
            if own_headers:
                headers = sorted(own_headers + headers, key=len, reverse=True)
            if (start := self._after_header(text, first, stop, headers)) is None:
                if may_quote:
                    raise _Quoted
                return None
            goes_on = turn + 1 in places
            # Gemma 4 writes the tools' answers inside the turn, between its calls and its words.
            if place and parts[place - 1][1] >= start:
                spans.append((start, _before_inner_parts(text, parts, place, frame)))
                start, goes_on = parts[place - 1][2], True
                if not text[start:stop].strip():
                    continue
            if not frame.endings:
                end = _after_content(text, start, stop, chat[turn], frame.closing)
            else:
                end = _after_ending(text, start, stop, chat[turn], frame.endings, may_quote)
                if end == start:  # a turn that the next one continues has no end-of-turn token
                    end = start + len(text[start:stop].rstrip()) if goes_on else None
            if end is None:
                return None
            if self._format.ends_with_next_tag:
                end = stop if text[end:stop].isspace() else end
                end = self._format.with_next_tag(text, end, chat, turn)
            spans.append((start, end))
        return spans

    def _after_header(self, text: str, start: int, stop: int, headers: list[str]) -> int | None:
        for header in headers:
            if text.startswith(header, start, stop):
                return start + len(header)
        if text.count(headers[-1], start, stop) == 1:  # the template put something before it
            return self._after_header(text, text.find(headers[-1], start), stop, headers)
        # A turn that continues another, as a second call does in DeepSeek V3, has no header.
        tag = self._format.tags.match(self._history_header)
        return start if tag and text.find(tag[0], start, stop) < 0 else None

    def _own_headers(self, render: RenderParts, chat: Chat) -> list[str]:
        """The generation prompt for this chat, as when its system message turns reasoning off."""
        first = next(place for place, m in enumerate(chat) if m["role"] == "assistant")
        text, _, parts = render(chat[:first], True) if first else ("", [], [])
        prompt = text[parts[-1][2] :] if parts else ""
        if not prompt or prompt == self._format.generation_prompt:
            return []
        return [prompt]

    def _frame(self, chat: Chat, turn: int) -> _Frame | None:
        message = chat[turn]
        previous = chat[turn - 1] if turn else {"role": None}
        calls = message.get("tool_calls")
        key: tuple[Any, ...] = (
            previous["role"],
            bool(message.get("content")),
            "reasoning_content" in message or "thinking" in message,
            len(calls) if calls else 0,
        )
        if key in self._frames:
            return self._frames[key]
        frame = self._learn(kind := _Kind(*key))
        if frame and kind.calls > 1 and (later := self._learn(kind._replace(previous_role="tool"))):
            # DeepSeek R1 ends each call like a turn, except for the chat's first.
            most = Counter(frame.endings) | Counter(later.endings)
            frame = replace(frame, endings=dict(most))
        if len(self._frames) < _MOST_KINDS:
            self._frames[key] = frame
        return frame

    def _learn(self, kind: _Kind) -> _Frame | None:
        """A template may drop the calls, or be unable to prompt for a turn after this role."""
        for calls, role in product((kind.calls, 0), (kind.previous_role, "user")):
            frame = self._try_forms(kind._replace(calls=calls, previous_role=role))
            if frame and (frame.endings or calls == kind.calls):
                return frame
        return None

    def _try_forms(self, kind: _Kind) -> _Frame | None:
        """Templates differ in the form of a call that they take."""
        for arguments in ({"key": PROBE}, f'{{"key": "{PROBE}"}}'):
            for no_content in (probe_content("", self._in_parts), None):
                with suppress(Exception):  # a template can raise anything
                    if frame := self._frame_of(_probe(kind, self._in_parts, arguments, no_content)):
                        return frame
        return None

    def _frame_of(self, chat: Chat) -> _Frame | None:
        """That of the chat's last message."""
        render, format, turn = self._with_parts, self._format, len(chat) - 1
        text, _, parts = render(chat, False)
        turns = [place for place, message in enumerate(chat) if message["role"] == "assistant"]
        if (places := parts_of_turns(turns, parts)) is None:
            return None
        _, first, stop = parts[places[turn]]
        if "tool_calls" in chat[turn] and PROBE not in WORD.sub("", text[first:stop]):
            return None  # the template ignores a call in this form
        prefixes = Prefixes(format, lambda *given: render(*given)[0], chat, text, False)
        start, headers = prefixes.start(turn), set()
        if start >= 0:
            headers.add(text[first:start])
        elif self._history_header:
            start = first
        elif chat[turn - 1]["role"] == "user":  # there is no header to find
            start, headers = first, {""}
        else:
            return None
        end = prefixes.end(turn, start)
        prompt = prefixes.render(chat[:turn], True) if turn else ""
        if headers and prompt.startswith(text[:first]):
            headers.update(_beginnings(prompt, format.cuts(prompt), first))
        if usual := self._history_header:  # a header that is cut shorter could be another role's
            headers = {h for h in headers if not (h and usual.startswith(h))} | {usual}
        own = text[max(first, start) : min(end, stop)]
        last, in_history = format.last_tag(own), format.last_tag(format.end_of_turn)
        endings = {tag: own.count(tag) + (tag != last) for tag in (last, in_history) if tag}
        if WORDS[1] in own and not in_history and "tool_calls" not in chat[turn]:
            endings = {}
        closing = own.rpartition(WORDS[1])[2] if WORDS[1] in own else ""
        if not endings and (end > stop or "tool_calls" in chat[turn]):
            return None
        return _Frame(sorted(headers, key=len, reverse=True), endings, closing)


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
        return {"role": role, "content": content} | (
            {"tool_calls": [call] * calls} if calls else {}
        )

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


def _beginnings(text: str, cuts: list[int], start: int = 0) -> list[str]:
    return [text[start:cut] for cut in cuts if cut >= start]


def _before_inner_parts(text: str, parts: list[Part], place: int, frame: _Frame) -> int:
    """Where the model stops for the messages that are written inside the part at `place`."""
    inner = place
    while inner and parts[inner - 1][1] >= parts[place][1]:
        inner -= 1
    start = parts[inner][1]
    return start + len(next((tag for tag in frame.endings if text.startswith(tag, start)), ""))


def _after_ending(
    text: str, start: int, stop: int, message: Message, endings: dict[str, int], may_quote: bool
) -> int | None:
    """The end of the turn's last ending, or `start` if it has none. None if that is in doubt."""
    best, has_surplus = start, False
    for tag, most in endings.items():
        end = stop
        if (count := text.count(tag, start, stop)) > most:
            if may_quote:
                raise _Quoted
            has_surplus = True
            for _ in range(count - most):  # they end turns that the template added
                end = text.rfind(tag, start, end)
        if count and (end := text.rfind(tag, start, end) + len(tag)) > best:
            best = end
    # A template may also close each call, or each part of a content, as a turn of its own.
    if has_surplus and (message.get("tool_calls") or type(message.get("content")) is not str):
        return None
    return best


def _after_content(text: str, start: int, stop: int, message: Message, closing: str) -> int | None:
    """With no tag to go by, a turn ends with its own words and the `closing`."""
    content = message.get("content")
    answer = content.rpartition("</think>")[2] if isinstance(content, str) else ""
    if not (words := answer.strip()) or text.count(words, start, stop) != 1:
        return None
    at = text.find(words, start)
    whole = (form + closing for form in (answer.lstrip(), words))
    return next((at + len(form) for form in whole if text.startswith(form, at, stop)), None)


def _disguised(value: Any, tags: re.Pattern[str]) -> Any:
    """`value` with a letter for the first character of each of the `tags`."""
    if isinstance(value, str):
        return tags.sub(lambda tag: "x" + tag[0][1:], value)
    if isinstance(value, dict):
        return {_disguised(key, tags): _disguised(item, tags) for key, item in value.items()}
    return [_disguised(item, tags) for item in value] if isinstance(value, list) else value
