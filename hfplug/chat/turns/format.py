"""Learn how a template frames the assistant's turns, by rendering a small chat of known words."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any

from hfplug.chat.options import Chat, ChatError

Render = Callable[[Chat, bool], str]  # from a chat and `add_generation_prompt` to a text
Span = tuple[int, int]

PROBE = "Zq7Probe"
WORDS = [f"{PROBE}{number}" for number in range(6)]
WORD = re.compile("|".join(WORDS))
# How control tokens are spelled. Text is enough, so the result does not depend on the vocabulary.
TAG = r"<[^<>\s]+>|\[[^\[\]\s]+\]"
_LONGEST_TAG = 100


@dataclass(frozen=True)
class TurnFormat:
    """What a template writes around an assistant's turn."""

    tags: re.Pattern[str]
    generation_prompt: str
    header: str  # as much of the generation prompt as a turn in the history has
    end_of_turn: str  # in the history; it may be empty
    after_last: str  # follows the last turn's end-of-turn token
    before_user: str  # lies between an earlier turn's end and the user's words
    ends_with_next_tag: bool  # there is no end-of-turn token, so the model stops by opening a turn

    def cuts(self, prompt: str) -> list[int]:
        """Where a turn may start in a text that begins like `prompt`, from the last place back.

        A generation prompt may end with tags, such as <think>, that a finished turn lacks.
        """
        earliest = max(len(prompt) - len(self.generation_prompt) + 1, 0)
        cuts = {len(prompt)}
        for tag in [*(tag.start() for tag in self.tags.finditer(prompt, earliest)), len(prompt)]:
            cuts.update(range(max(len(prompt[:tag].rstrip()), earliest), tag + 1))
        return sorted(cuts, reverse=True)

    def last_tag(self, text: str) -> str:
        """The tag that `text` ends with, if any."""
        tags: list[str] = self.tags.findall(text, max(len(text) - _LONGEST_TAG, 0))
        return tags[-1] if tags and text.endswith(tags[-1]) else ""

    def with_next_tag(self, text: str, end: int, chat: Chat, turn: int) -> int:
        """The end of a turn, moved past the tag that opens the next message."""
        if not (tag := self.tags.match(text, end)) or turn + 1 == len(chat):
            return end
        is_foreign = chat[turn + 1]["role"] == "user" and not self.before_user.startswith(tag[0])
        return end if is_foreign else tag.end()


def probe_content(text: str, in_parts: bool) -> Any:
    return [{"type": "text", "text": text}] if in_parts else text


def probe_chat(in_parts: bool) -> Chat:
    return [
        {"role": role, "content": probe_content(word, in_parts)}
        for role, word in zip(("user", "assistant") * 3, WORDS, strict=True)
    ]


def learn_format(render: Render, eos_token: str | None, chat: Chat) -> TurnFormat:
    """`chat` is a `probe_chat`."""
    text = render(chat, False)
    if WORD.findall(text) != WORDS:
        raise ChatError("the template does not write each message once, and in order")
    # Templates may add text before the last question, so `between` is taken from an earlier one.
    opening, before_answer, between, *_, closing = WORD.split(text)
    tags = re.compile(f"{re.escape(eos_token)}|{TAG}" if eos_token else TAG)
    ends_last, ends_others = _endings(tags, opening, between, closing)
    _check_tag_after_answers(tags, eos_token, opening, before_answer, between, closing)
    prompt = _generation_prompt(tags, render(chat[:1], False), render(chat[:1], True))
    found = TurnFormat(
        tags,
        generation_prompt=prompt,
        header=prompt,
        end_of_turn="".join(tags.findall(ends_others)),
        after_last=closing.removeprefix(ends_last),
        before_user=between.removeprefix(ends_others),
        ends_with_next_tag=not ends_others and bool(tags.match(between)),
    )
    for cut in found.cuts(prompt):
        if prompt[:cut] in before_answer:
            return replace(found, header=prompt[:cut])
    raise ChatError("an answer does not follow its generation prompt in the text")


def _check_tag_after_answers(
    tags: re.Pattern[str],
    eos_token: str | None,
    opening: str,
    before_answer: str,
    between: str,
    closing: str,
) -> None:
    """The first tag after an earlier answer is trained, so it must end a turn or open one."""
    if not (found := tags.findall(between)) or found == tags.findall(opening)[-len(found) :]:
        return
    if found[0] not in (eos_token, *tags.findall(closing), *tags.findall(before_answer)[:1]):
        raise ChatError(
            f"the template writes {found[0]} only after earlier answers, and it is not clear "
            "whether the model should write it"
        )


def _generation_prompt(tags: re.Pattern[str], without: str, prompt: str) -> str:
    shared = len(commonprefix([without, prompt]))
    straddling = [tag.start() for tag in tags.finditer(prompt) if tag.end() > shared]
    return prompt[min([shared, *straddling]) :]


def _endings(tags: re.Pattern[str], opening: str, between: str, closing: str) -> tuple[str, str]:
    """What follows the content through the end-of-turn token: in the last turn, and in others.

    `opening` comes before the first words, `between` leads from the assistant's to the user's, and
    `closing` comes after the assistant's last.
    """
    first = tags.search(closing)
    end = first.end() if first else len(closing)
    # Several tags may close a turn. One of the text's first two would open the next.
    while (tag := tags.match(closing, end)) and between.startswith(closing[: tag.end()]):
        if tag[0] in tags.findall(opening)[:2]:
            break
        end = tag.end()
    if between.startswith(closing[:end]):
        return closing[:end], closing[:end]
    tag = tags.search(between)
    opens_user_turn = tags.findall(between) == tags.findall(opening)[-1:]
    return closing[:end], between[: tag.end()] if tag and not opens_user_turn else ""
