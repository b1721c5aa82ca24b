"""Find a turn by rendering the chat up to it. This needs no compiled template.

A turn starts where the prompt for it ends: the chat before it, rendered with the generation prompt.
It ends where the chat up to it ends, less what follows the end-of-turn token. Some templates write
a turn differently once it is history, so that these texts are no prefixes of the whole. Then a
probe takes the place of the neighbouring message's content, and shows where that message lies.
"""

import re
from dataclasses import dataclass, replace

from hfplug.chat.options import Chat, ChatError
from hfplug.chat.turns.format import PROBE, Render, Span, TurnFormat, probe_content

_LONG_CHAT = 48  # messages
_NOT_FOUND = -1


@dataclass(frozen=True)
class Prefixes:
    """`text` is `render(chat, prompted)`."""

    format: TurnFormat
    render: Render
    chat: Chat
    text: str
    prompted: bool

    def spans(self, turns: list[int]) -> list[Span]:
        """Those of `turns`, which are places of messages in the chat."""
        spans: list[Span] = []
        for index, turn in enumerate(turns):
            span = None
            if index and len(self.chat) > _LONG_CHAT:
                span = self._from_excerpt(turns, index, spans[-1][1])
            span = span or self.span(turn)
            if spans and span[0] < spans[-1][1]:
                raise ChatError(f"message {turn} seems to lie inside an earlier one")
            spans.append(span)
        return spans

    def span(self, turn: int) -> Span:
        if (start := self.start(turn)) < 0:
            raise ChatError(f"message {turn} does not follow its generation prompt in the text")
        if (end := self.end(turn, start)) < start:
            raise ChatError(f"the end of message {turn} cannot be told from the text after it")
        if self.format.ends_with_next_tag:
            end = self.format.with_next_tag(self.text, end, self.chat, turn)
        return start, end

    def _from_excerpt(self, turns: list[int], index: int, after: int) -> Span | None:
        """Find a turn among its neighbours alone, as all the prefixes of a long chat cost too much.

        The result counts if the text goes on from the turn before just as the excerpt's does.
        """
        first, previous = turns[0], turns[index - 1]
        stop = turns[index + 1] + 1 if index + 1 < len(turns) else len(self.chat)
        chat = self.chat[:first] + self.chat[previous:stop]
        try:
            excerpt = replace(self, chat=chat, text=self.render(chat, self.prompted))
            _, base = excerpt.span(first)
            start, end = excerpt.span(first + turns[index] - previous)
        except Exception:  # the template may well take the whole chat
            return None
        if not self.text.startswith(excerpt.text[base:end], after):
            return None
        return start - base + after, end - base + after

    def start(self, turn: int) -> int:
        """It is negative if it cannot be found, and so is `end`."""
        if turn == 0:  # no template renders an empty chat
            header = self.format.generation_prompt
            at = self.text.find(header[: self.format.cuts(header)[-1]])
            return self._after_prompt(header, at) if header and at >= 0 else _NOT_FOUND
        if (start := self._after_prompt(self.render(self.chat[:turn], True), 0)) >= 0:
            return start
        probe, probed = self._with_probe(turn - 1)
        whole, prompt = self.render(probed, self.prompted), self.render(probed[:turn], True)
        rest = whole.rpartition(probe)[2]
        if probe not in whole or probe not in prompt or not self.text.endswith(rest):
            return _NOT_FOUND
        return self._after_prompt(prompt.rpartition(probe)[2], len(self.text) - len(rest))

    def _after_prompt(self, prompt: str, at: int) -> int:
        cuts = self.format.cuts(prompt)
        return next((at + c for c in cuts if self.text.startswith(prompt[:c], at)), _NOT_FOUND)

    def end(self, turn: int, start: int) -> int:
        text, format = self.text, self.format
        is_last = turn + 1 == len(self.chat)
        so_far = text
        if self.prompted or not is_last:
            so_far = self.render(self.chat[: turn + 1], False)
        is_usual = so_far.endswith(format.after_last)
        so_far = so_far.removesuffix(format.after_last) if is_usual else so_far.rstrip()
        if text.startswith(so_far):
            return len(so_far)
        # The last turn may end with another token than the others.
        last_tag = format.last_tag(so_far)
        as_history = so_far.removesuffix(last_tag) + format.end_of_turn
        if format.end_of_turn and text.startswith(as_history):
            return len(as_history)
        if is_last:
            return self._best_end(turn, so_far, start, len(text))
        probe, probed = self._with_probe(turn + 1)
        head, found, _ = self.render(probed, self.prompted).partition(probe)
        is_sound = found and text.startswith(head)
        return self._best_end(turn, so_far, start, len(head)) if is_sound else _NOT_FOUND

    def _best_end(self, turn: int, so_far: str, start: int, stop: int) -> int:
        """The place before `stop` at which the text ends most like `so_far`, the chat up to a turn.

        The last end-of-turn token will not do: the template may add text there, such as its tools.
        """
        format = self.format
        ending = format.end_of_turn
        if ending:
            last_tag = format.last_tag(so_far)
            so_far = so_far.removesuffix(ending if so_far.endswith(ending) else last_tag)
            pattern = "|".join(map(re.escape, filter(None, [ending, last_tag])))
        else:  # after the turn's last character, or else before a tag or the user's turn
            last = so_far[max(len(so_far.rstrip()) - 1, 0) :]
            places = [format.tags.pattern, re.escape(format.before_user) + r"\Z", r"\Z"]
            pattern = f"(?<={re.escape(last)})"
            pattern += "" if last[-1:].isspace() else f"|(?={'|'.join(places)})"
        so_far = so_far.rstrip()
        is_silent = not (self.chat[turn].get("content") or self.chat[turn].get("tool_calls"))

        def likeness(found: re.Match[str]) -> tuple[bool, int, bool]:
            own = self.text[start : found.start()].rstrip()
            is_before_user = found.end() + len(format.before_user) == stop
            is_whole = so_far.endswith(own) if own else is_silent
            return is_whole, _shared_end(own, so_far), is_before_user and not ending

        best = max(re.compile(pattern).finditer(self.text, start, stop), key=likeness, default=None)
        return best.end() if best else _NOT_FOUND

    def _with_probe(self, place: int) -> tuple[str, Chat]:
        """A word that the text lacks, and the chat with that word as the content at `place`."""
        probe = PROBE
        while probe in self.text:
            probe += probe
        chat = list(self.chat)
        in_parts = isinstance(chat[place].get("content"), list)
        chat[place] = chat[place] | {"content": probe_content(probe, in_parts)}
        return probe, chat


def _shared_end(one: str, other: str) -> int:
    """The length of the longest suffix of both."""
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(one), len(other)))
