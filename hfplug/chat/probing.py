"""Learn how a template frames the assistant's turns, by rendering a small chat of known words."""

import re
from os.path import commonprefix

from hfplug.chat.inference import PROBE, Render, TurnFormat, probe_content
from hfplug.chat.options import ChatError

# How control tokens are spelled. Text is enough, so the result does not depend on the vocabulary.
_TAG = r"<[^<>\s]+>|\[[^\[\]\s]+\]"
_WORDS = [f"{PROBE}{number}" for number in range(4)]
_WORD = re.compile("|".join(_WORDS))


def learn_format(render: Render, eos_token: str | None, in_parts: bool) -> TurnFormat:
    """Raises ChatError unless the turns of the small chat are then found where they are."""
    chat = [
        {"role": role, "content": probe_content(word, in_parts)}
        for role, word in zip(("user", "assistant") * 2, _WORDS, strict=True)
    ]
    text = render(chat, False)
    if _WORD.findall(text) != _WORDS:
        raise ChatError("the template does not write each message once, and in order")
    opening, _, between, _, closing = _WORD.split(text)
    tags = re.compile(f"{re.escape(eos_token)}|{_TAG}" if eos_token else _TAG)
    ends_last, ends_others = _endings(tags, opening, between, closing)
    found = TurnFormat(
        tags,
        _generation_prompt(tags, render(chat[:1], False), render(chat[:1], True)),
        end_of_turn="".join(tags.findall(ends_others)),
        after_last=closing.removeprefix(ends_last),
        before_user=between.removeprefix(ends_others),
        ends_with_next_tag=not ends_others and bool(tags.match(between)),
    )
    edges = found.spans(render, chat, [1, 3], text, False)
    for word, start, end in zip(_WORDS[1::2], edges[::2], edges[1::2], strict=True):
        if _WORD.findall(text[start:end]) != [word]:
            raise ChatError("what follows the generation prompt is not the assistant's message")
    if not found.generation_prompt and text[edges[0] : text.index(_WORDS[1])].strip():
        raise ChatError("the template writes a header for the assistant but no generation prompt")
    return found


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
