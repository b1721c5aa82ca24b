"""Find the assistant's turns in the text of a template that has no generation marks.

A turn starts where the prompt for it ends: the chat before it, rendered with the generation prompt.
It ends where the chat up to it ends, less what follows the end-of-turn token. Some templates write
a turn differently once it is history, so that these texts are no prefixes of the whole. Then a
probe takes the place of the neighbouring message's content, and shows where that message lies.

Texts may be symbols, so they are touched only through `apply`.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hfplug.chat.compiler.symbols import apply, join
from hfplug.chat.options import Chat, ChatError

Render = Callable[[Chat, bool], Any]  # from a chat and `add_generation_prompt` to a text

PROBE = "Zq7Probe"
_LONGEST_TAG = 100
_LONG_CHAT = 48  # messages
_NOT_FOUND = -1


@dataclass(frozen=True)
class TurnFormat:
    """What a template writes around an assistant's turn."""

    tags: re.Pattern[str]
    generation_prompt: str
    end_of_turn: str  # in the history; it may be empty
    after_last: str  # follows the last turn's end-of-turn token
    before_user: str  # leads from any other turn's to the user's words
    ends_with_next_tag: bool  # there is no end-of-turn token, so the model stops by opening a turn

    def spans(
        self, render: Render, chat: Chat, turns: list[int], text: Any, prompted: bool
    ) -> list[Any]:
        """The start and end of each of `turns` in `text`, which is `render(chat, prompted)`."""
        edges: list[Any] = []
        for index, turn in enumerate(turns):
            span = None
            if index and len(chat) > _LONG_CHAT:
                span = self._from_excerpt(render, chat, turns, index, text, prompted, edges[-1])
            span = span or self._span(render, chat, turn, text, prompted)
            if edges and span[0] < edges[-1]:
                raise ChatError(f"message {turn} seems to lie inside an earlier one")
            edges += span
        return edges

    def _span(self, render: Render, chat: Chat, turn: int, text: Any, prompted: bool) -> list[Any]:
        start = self._start(render, chat, turn, text, prompted)
        return [start, self._end(render, chat, turn, text, prompted, start)]

    def _from_excerpt(
        self,
        render: Render,
        chat: Chat,
        turns: list[int],
        index: int,
        text: Any,
        prompted: bool,
        after: Any,
    ) -> list[Any] | None:
        """Find a turn among its neighbours alone, as all the prefixes of a long chat cost too much.

        The result counts if `text` goes on from the turn before just as the excerpt's does.
        """
        first, previous = turns[0], turns[index - 1]
        stop = turns[index + 1] + 1 if index + 1 < len(turns) else len(chat)
        excerpt = chat[:first] + chat[previous:stop]
        try:
            short = render(excerpt, prompted)
            _, base = self._span(render, excerpt, first, short, prompted)
            span = self._span(render, excerpt, first + turns[index] - previous, short, prompted)
        except Exception:  # the template may well take the whole chat
            return None
        if not apply(
            str.startswith, text, apply(operator.getitem, short, slice(base, span[1])), after
        ):
            return None
        return [apply(_moved, edge, base, after) for edge in span]

    def _start(self, render: Render, chat: Chat, turn: int, text: Any, prompted: bool) -> Any:
        if turn == 0:  # no template renders an empty chat
            start = apply(self._after_first_header, text)
        elif (start := apply(self._after_prompt, text, render(chat[:turn], True))) < 0:
            probe, probed = _with_probe(chat, turn - 1, text)
            whole, prompt = render(probed, prompted), render(probed[:turn], True)
            start = apply(self._after_probe, text, whole, prompt, probe)
        if start < 0:
            raise ChatError(f"message {turn} does not follow its generation prompt in the text")
        return start

    def _end(
        self, render: Render, chat: Chat, turn: int, text: Any, prompted: bool, start: Any
    ) -> Any:
        is_last = turn + 1 == len(chat)
        so_far = text if is_last and not prompted else render(chat[: turn + 1], False)
        if (end := apply(self._after_turn, text, so_far)) < 0:
            probe, probed = _with_probe(chat, turn + 1, text)
            whole = join([text, probe]) if is_last else render(probed, prompted)
            end = apply(self._before_probe, text, whole, so_far, probe, start)
        if end < start:
            raise ChatError(f"the end of message {turn} cannot be told from the text after it")
        return apply(self._after_next_tag, text, end) if self.ends_with_next_tag else end

    def _after_prompt(self, text: str, prompt: str, at: int = 0) -> int:
        if text.startswith(prompt, at):
            return at + len(prompt)
        # A generation prompt may end with tags, such as <think>, that a finished turn lacks.
        earliest = max(len(prompt) - len(self.generation_prompt) + 1, 0)
        for cut in self._cuts(prompt, earliest):
            if text.startswith(prompt[:cut], at):
                return at + cut
        return _NOT_FOUND

    def _cuts(self, prompt: str, earliest: int) -> list[int]:
        """Where the prompt's last tags and white space begin, from the last back."""
        cuts: set[int] = set()
        for tag in [*(tag.start() for tag in self.tags.finditer(prompt, earliest)), len(prompt)]:
            cuts.update(range(max(len(prompt[:tag].rstrip()), earliest), tag + 1))
        return sorted(cuts, reverse=True)

    def _after_first_header(self, text: str) -> int:
        header = self.generation_prompt
        at = text.find(header[: min(self._cuts(header, 1), default=0)])
        return self._after_prompt(text, header, at) if header and at >= 0 else _NOT_FOUND

    def _after_probe(self, text: str, whole: str, prompt: str, probe: str) -> int:
        rest = whole.rpartition(probe)[2]
        if probe not in whole or probe not in prompt or not text.endswith(rest):
            return _NOT_FOUND
        return self._after_prompt(text, prompt.rpartition(probe)[2], len(text) - len(rest))

    def _without_trailer(self, so_far: str) -> str:
        is_usual = so_far.endswith(self.after_last)
        return so_far.removesuffix(self.after_last) if is_usual else so_far.rstrip()

    def _after_turn(self, text: str, so_far: str) -> int:
        so_far = self._without_trailer(so_far)
        if text.startswith(so_far):
            return len(so_far)
        # The last turn may end with another token than the others.
        so_far = so_far.removesuffix(self._last_tag(so_far)) + self.end_of_turn
        return len(so_far) if self.end_of_turn and text.startswith(so_far) else _NOT_FOUND

    def _last_tag(self, text: str) -> str:
        tags: list[str] = self.tags.findall(text, max(len(text) - _LONGEST_TAG, 0))
        return tags[-1] if tags and text.endswith(tags[-1]) else ""

    def _after_next_tag(self, text: str, end: int) -> int:
        return tag.end() if (tag := self.tags.match(text, end)) else end

    def _before_probe(self, text: str, whole: str, so_far: str, probe: str, start: int) -> int:
        head = whole.partition(probe)[0]
        if probe not in whole or not text.startswith(head):
            return _NOT_FOUND
        if head.endswith(self.before_user):
            return len(head) - len(self.before_user)
        # Only the template's own text lies between the turn and the probe.
        endings = filter(None, [self.end_of_turn, self._last_tag(self._without_trailer(so_far))])
        found = [at + len(ending) for ending in endings if (at := head.rfind(ending, start)) >= 0]
        return max(found, default=_NOT_FOUND)


def _moved(edge: int, old_base: int, new_base: int) -> int:
    return edge - old_base + new_base


def _with_probe(chat: Chat, place: int, text: Any) -> tuple[str, Chat]:
    """A word that `text` lacks, and the chat with that word as the content at `place`, if any."""
    probe = PROBE
    while probe in text:
        probe += probe
    return probe, [
        message | {"content": probe_content(probe, isinstance(message.get("content"), list))}
        if index == place
        else message
        for index, message in enumerate(chat)
    ]


def probe_content(text: str, in_parts: bool) -> Any:
    return [{"type": "text", "text": text}] if in_parts else text
