"""Find all turns from one render, which tells what the template wrote for each message.

A turn lies within its message's part of the text, after a header and up to an ending: see `frames`.
All else stays out, whatever the template puts between the turns or around them.
"""

import re
from typing import Any

from hfplug.chat.compiler import Output, Part
from hfplug.chat.options import Chat, ChatError
from hfplug.chat.turns.format import WORD, WORDS, Render, Span, learn_format, probe_chat
from hfplug.chat.turns.frames import Frame, Frames, RenderParts, parts_of_turns
from hfplug.chat.turns.prefixes import Prefixes

Message = dict[str, Any]

_ANSWERS = [1, 3, 5]  # their places in a `probe_chat`
_BEGINNING = 40  # characters


class _Quoted(Exception):
    """A part holds more headers or end-of-turn tokens than its turn accounts for."""


class TurnFinder:
    """For one template with its settings. Raises ChatError if it fails on a plain chat."""

    def __init__(
        self, render: Render, with_parts: RenderParts, eos_token: str | None, in_parts: bool
    ) -> None:
        chat = probe_chat(in_parts)
        self._format = learn_format(render, eos_token, chat)
        self._frames = Frames(self._format, with_parts, in_parts)
        text = render(chat, False)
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
        words = [WORD.findall(text[start:end]) for start, end in spans]
        if words != [[WORDS[turn]] for turn in _ANSWERS]:
            raise ChatError("what follows the generation prompt is not the assistant's message")
        if not self._format.generation_prompt and text[spans[0][0] : text.index(WORDS[1])].strip():
            raise ChatError(
                "the template writes a header for the assistant but no generation prompt"
            )

    def check_starts(self, chat: Chat, turns: list[int], spans: list[Span], text: str) -> None:
        """With no header to go by, a turn must start with what its message holds."""
        if self._format.header.strip() or len(spans) != len(turns):
            return
        for turn, (start, end) in zip(turns, spans, strict=True):
            message, own = chat[turn], text[start:end].lstrip()
            beginnings = _beginnings(message)
            if len(beginnings) > 1 or message.get("tool_calls"):  # tags may open these
                frame = self._frames.of(chat, turn)
                beginnings += ["<think>", frame.opening if frame else own[:1]]
            places = [at for words in beginnings if words and (at := own.find(words)) >= 0]
            if added := own[: min(places, default=0)]:
                raise ChatError(
                    f"the template puts {added!r:.40} before message {turn}, and writes no header "
                    "that shows where the answer starts"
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
        frames = filter(None, (self._frames.of(chat, turn) for turn in chosen))
        tags = {self._format.header, *(tag for frame in frames for tag in frame.endings)}
        quotes = re.compile("|".join(map(re.escape, filter(None, tags))))
        disguised = [_disguised(m, quotes) if m["role"] == "assistant" else m for m in chat]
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
            if (frame := self._frames.of(chat, turn)) is None:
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
        tag = self._format.tags.match(self._format.header)
        return start if tag and text.find(tag[0], start, stop) < 0 else None

    def _own_headers(self, render: RenderParts, chat: Chat) -> list[str]:
        """The generation prompt for this chat, as when its system message turns reasoning off."""
        first = next(place for place, m in enumerate(chat) if m["role"] == "assistant")
        text, _, parts = render(chat[:first], True) if first else ("", [], [])
        prompt = text[parts[-1][2] :] if parts else ""
        if not prompt or prompt == self._format.generation_prompt:
            return []
        return [prompt]


def _beginnings(message: Message) -> list[str]:
    """The first words of a message's content, and of each part or reasoning that it has."""
    content = message.get("content") or ""
    texts = [content, message.get("reasoning_content"), message.get("thinking")]
    if isinstance(content, list):
        texts += [part.get("text", part.get("thinking")) for part in content if type(part) is dict]
    elif isinstance(content, str) and "</think>" in content:
        texts += [content.rpartition("</think>")[2]]
    return [text.strip()[:_BEGINNING] for text in texts if isinstance(text, str)]


def _before_inner_parts(text: str, parts: list[Part], place: int, frame: Frame) -> int:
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
    if has_surplus:
        content = message.get("content")
        if message.get("tool_calls") or not isinstance(content, str):
            return None
        if content.rpartition("</think>")[2].strip() not in text[start:best]:
            return None
    return best


def _after_content(text: str, start: int, stop: int, message: Message, closing: str) -> int | None:
    """With no tag to go by, a turn ends with its own words and the `closing`."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        return None
    answer = content.rpartition("</think>")[2]
    words, own = answer.strip(), text[start:stop]
    if own in (answer + closing, words + closing):
        return stop
    if not words or not (own.count(words) == 1 or own.rstrip().endswith(words + closing.rstrip())):
        return None
    at = start + own.rfind(words)
    whole = (form + closing for form in (answer.lstrip(), words))
    return next((at + len(form) for form in whole if text.startswith(form, at, stop)), None)


def _disguised(value: Any, tags: re.Pattern[str]) -> Any:
    """`value` with a letter for the first character of each of the `tags`."""
    if isinstance(value, str):
        return tags.sub(lambda tag: "x" + tag[0][1:], value)
    if isinstance(value, dict):
        return {_disguised(key, tags): _disguised(item, tags) for key, item in value.items()}
    return [_disguised(item, tags) for item in value] if isinstance(value, list) else value
