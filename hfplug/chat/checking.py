"""`verify=`: do a random share of a batch again with Jinja and `tokenizers`, and compare.

Turns that hfplug found itself have no reference, so they are checked by another way: against what
Jinja writes for each turn while no later message exists.
"""

import re
from dataclasses import replace
from os.path import commonprefix

import numpy as np

from hfplug.arrays.flat import Rows
from hfplug.chat.columns import ChatColumn
from hfplug.chat.masks import Mask, text_of
from hfplug.chat.options import Chat, ChatOptions
from hfplug.chat.renderer import Rendered
from hfplug.chat.rendering import render_column
from hfplug.core import Core
from hfplug.errors import MismatchError

# A template may use other tags and spaces for a turn once it is history.
_TAGS_AND_SPACES = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]|\s+")
_LONGEST_PROMPT = 100
_LAST_WORDS = 20  # characters

Span = tuple[int, int]


def spot_check_chats(
    core: Core,
    column: ChatColumn,
    options: ChatOptions,
    rendered: Rendered,
    rows: Rows,
    mask: Mask | None,
    share: float,
) -> None:
    chosen = np.random.default_rng().random(len(rows)) < share
    sample = [chat if taken else None for chat, taken in zip(column.chats, chosen, strict=True)]
    by_jinja = replace(options, compiles=False)
    marks = replace(by_jinja, spans=options.spans and "marks", split_turns=False)
    expected = render_column(core, replace(column, stored=sample), marks)
    if options.split_turns:
        by_jinja = replace(by_jinja, spans=options.spans and "last", split_turns=False)
    for row in np.flatnonzero(chosen).tolist():
        text, spans = text_of(expected.texts, row), rendered.spans_of(row)
        _compare(row, "Texts", text, text_of(rendered.texts, row))
        if options.spans and sample[row]:
            reference = _Reference(core, column, row, by_jinja)
            if marked_spans := expected.spans_of(row):
                reference.check_marks(text, spans, marked_spans)
            else:
                reference.check_turns(text, spans)
        if row in rendered.sanitized:  # `tokenizers` alone does not define its ids
            continue
        own = slice(rows.bounds[row], rows.bounds[row + 1])
        encoding = core.reference.encode(text, add_special_tokens=False)
        _compare(row, "Ids", encoding.ids, rows.ids[own].tolist())
        if mask is not None:
            marked = [
                any(first < end and start < last for start, end in spans)
                for first, last in encoding.offsets
            ]
            _compare(row, "Assistant masks", marked, mask[own].tolist())


class _Reference:
    """Jinja, for one row."""

    def __init__(self, core: Core, column: ChatColumn, row: int, options: ChatOptions) -> None:
        self._core, self._row, self._options = core, row, options
        self._chat = column.chats[row] or []
        self._variables = {0: column.variables[row]} if row in column.variables else {}

    def check_marks(self, text: str, spans: list[Span], marks: list[Span]) -> None:
        """Jinja assigns marks to turns by counting. Where that differs, the texts are compared."""
        expected = self._render(self._chat, self._options).spans_of(0)
        if expected == marks or not set(spans) <= set(marks):
            _compare(self._row, "Assistant spans", marks, spans)
        elif expected != spans:
            self.check_turns(text, spans)

    def check_turns(self, text: str, spans: list[Span]) -> None:
        """The trained text has no character that the turns lack, and has each answer's end."""
        chat = self._chat
        turns = [turn for turn, message in enumerate(chat) if message["role"] == "assistant"]
        turns = turns[-1:] if self._options.spans == "last" else turns
        turns = [turn for turn in turns if chat[turn].get("train") is not False]
        written = [own for turn in turns if (own := self._written(turn)) is not None]
        if len(written) < len(turns) or self._options.spans == "marks":
            return
        trained = [text[start:end] for start, end in spans]
        available = iter("".join(written))
        letters = "".join(_TAGS_AND_SPACES.sub("", own) for own in trained)
        is_sound = all(letter in available for letter in letters)
        for turn, own in zip(turns, written, strict=True):
            content = chat[turn].get("content")
            if isinstance(content, str) and not chat[turn].get("tool_calls"):
                words = content.rpartition(">")[2].strip()[-_LAST_WORDS:]
                if words and words in own and words in text:
                    is_sound &= any(words in part for part in trained)
        if not is_sound:
            _compare(self._row, "Assistant turns", written, trained)

    def _written(self, turn: int) -> str | None:
        """What a turn adds to the prompt for it, or None if the template refuses either."""
        options = replace(self._options, spans=None, allow_dropped=True)
        both = [
            self._render(self._chat[:stop], replace(options, add_generation_prompt=stop == turn))
            for stop in (turn, turn + 1)
        ]
        if any(rendered.refused for rendered in both):
            return None
        prompt, text = (text_of(rendered.texts, 0) for rendered in both)
        if text.startswith(prompt):
            return text[len(prompt) :]
        return text[max(len(commonprefix([prompt, text])) - _LONGEST_PROMPT, 0) :]

    def _render(self, chat: Chat, options: ChatOptions) -> Rendered:
        return render_column(self._core, ChatColumn([chat], self._variables), options)


def _compare(row: int, what: str, expected: object, actual: object) -> None:
    if expected != actual:
        raise MismatchError(
            f"{what} differ in row {row} of this batch: the reference gives {expected!r:.300} and "
            f"hfplug {actual!r:.300}. This is a bug in hfplug. Please report it with the "
            "tokenizer, the template and the chat."
        )
