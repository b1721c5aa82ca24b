"""`preference_fn`: the columns that TRL's `DPOTrainer` and `RewardTrainer` prepare."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Int64s, Rows, Texts
from hfplug.chat import ChatOptions, Rendered
from hfplug.chat.cleaning import clean_chat, is_chat
from hfplug.chat.columns import ChatColumn, holds_chats, joined
from hfplug.chat.encoding import with_span_mask
from hfplug.chat.masks import Mask, row_sums
from hfplug.chat.prompts import after, shared_lengths
from hfplug.chat.rendering import render_column, render_prompts, with_completion_spans
from hfplug.chat.values import read_values
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.chat_function import (
    ChatFunction,
    Overflow,
    check_overflow,
    rows_of,
    short_enough,
    template_variables,
)
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.postprocess.arrow import pending_columns
from hfplug.tokenizer import chat_core_of

_NAMES = ("prompt_ids", "chosen_ids", "rejected_ids")
_QUESTIONS = ("question", "instruction", "query", "input")  # other names of a column of prompts
_LEFT_TO_THE_TRAINER = {"truncation", "padding", "add_generation_prompt"}
_ONLY_FOR_CHAT_FN = {"last_turn_only", "split_turns", "drop_unlabeled", "column", "completion"}


@map_function
def preference_fn(
    tok: Any,
    *,
    prompt: str | None = "prompt",
    chosen: str = "chosen",
    rejected: str = "rejected",
    join_prompt: bool = False,
    chat_template: str | None = None,
    tools: list[Any] | None = None,
    documents: list[dict[str, str]] | None = None,
    sanitize_control_tokens: bool | None = None,
    allow_dropped: bool = False,
    max_length: int | None = None,
    overflow: Overflow = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
    **variables: Any,
) -> MapFunction:
    """A function for `Dataset.map` that adds "prompt_ids", "chosen_ids" and "rejected_ids".

    `prompt`, `chosen` and `rejected` name columns of chats or of plain text. Without a prompt, it
    is what the other two start with. With `join_prompt`, "chosen_ids" and "rejected_ids" are whole
    sequences, as a reward model takes them, and there is no "prompt_ids". `overflow="drop"` leaves
    out a row if either sequence is longer than `max_length`. The other options are `chat_fn`'s.
    """
    if max_length is not None and overflow is None:
        raise TypeError(
            'preference_fn cuts nothing to max_length=. Add overflow="drop" to leave out longer '
            "rows, or leave the cutting to the trainer."
        )
    if unknown := variables.keys() & _LEFT_TO_THE_TRAINER:
        raise TypeError(f"preference_fn has no option {min(unknown)}=. The trainer does that.")
    if unknown := variables.keys() & _ONLY_FOR_CHAT_FN:
        raise TypeError(f"preference_fn has no option {min(unknown)}=. Only chat_fn has.")
    check_overflow(overflow, max_length, ("drop", "error"))
    core = chat_core_of(tok)
    given = {"tools": tools, "documents": documents, **variables}
    options = ChatOptions(
        chat_template,
        variables=template_variables(preference_fn, core, chat_template, given),
        sanitize_control_tokens=sanitize_control_tokens,
        allow_dropped=bool(allow_dropped),
    )
    function = _Preference(core, chosen, nulls, verify, options)
    function.prompt, function.rejected, function.joins_prompt = prompt, rejected, bool(join_prompt)
    function.overflow, function.max_length = overflow, max_length
    function.keeps_rows = overflow != "drop"
    return function


class _Preference(ChatFunction):
    prompt: str | None
    rejected: str
    joins_prompt: bool
    overflow: Overflow
    max_length: int | None

    def result(self, batch: MapBatch) -> Any:
        self.check_batched(batch)
        prompt = self._prompt_column(batch)
        if holds_chats(batch.column(self.column), batch.column(self.rejected)):
            parts = self._render_chats(batch, prompt)
        else:
            parts = self._render_strings(batch, prompt)
        pending = self.submit_all(batch, parts).then(partial(self._finish, parts))
        if not self.keeps_rows:
            kept, columns = pending.result()
            return batch.with_rows(np.flatnonzero(kept), columns)
        if self.overflow or any(part.sanitized for part in parts):  # this call must report it
            return batch.with_columns(pending.result()[1])
        names = _NAMES[1:] if self.joins_prompt else _NAMES
        only_columns = pending.then(lambda finished: finished[1])
        return batch.with_columns(pending_columns(names, len(parts[0].texts), only_columns))

    def _prompt_column(self, batch: MapBatch) -> str | None:
        """The default may be absent, but not while the question is in another column."""
        if self.prompt != "prompt" or "prompt" in (batch.names or ()):
            return self.prompt
        names = {name.strip().casefold(): name for name in batch.names or ()}
        if "prompt" in names:
            return names["prompt"]
        for name in (names[usual] for usual in _QUESTIONS if usual in names):
            pairs = zip(*(read_values(batch.column(c)) for c in (name, self.column)), strict=True)
            lacks = [_lacks(chosen, q) for q, chosen in pairs if isinstance(q, str) and q.strip()]
            if lacks and all(lacks):
                raise ValueError(
                    f'There is no column "prompt", and {self.column!r} does not hold the text of '
                    f"{name!r}. Pass prompt={name!r}, or prompt=None to go without it."
                )
        return None

    def _render_chats(self, batch: MapBatch, prompt: str | None) -> list[Rendered]:
        """The two whole chats, and then the prompts unless they are joined."""
        names = self.column, self.rejected
        # Many datasets keep the question as text beside two whole chats.
        if prompt is not None and holds_chats(batch.column(prompt)):
            prompts = self.chats(batch, prompt)
            wholes = [joined(prompts, self.chats(batch, name, alone=True)) for name in names]
        else:
            questions = None if prompt is None else read_values(batch.column(prompt))
            wholes = [_asked(self.chats(batch, name), questions) for name in names]
            prompts = wholes[0] if self.joins_prompt else _shared_prompts(*wholes)
        if self.joins_prompt:
            return [self.render(whole, self.options) for whole in wholes]
        core, options = self.core, self.options
        asked = render_prompts(core, prompts, options)
        parts = []
        for whole in (replace(own, prompts=prompts) for own in wholes):
            rendered, none = render_column(core, whole, options), np.zeros_like(asked.nulls)
            rendered = with_completion_spans(core, whole, options, rendered, asked, none)
            parts.append(self.accepted(whole, options, rendered))
        return [*parts, asked]

    def _render_strings(self, batch: MapBatch, prompt: str | None) -> list[Rendered]:
        answers = [self.strings(batch, name) for name in (self.column, self.rejected)]
        if prompt is not None:
            prompts = self.strings(batch, prompt)
        elif self.joins_prompt:
            prompts = [""] * len(answers[0])
        else:
            split = list(map(_split, *answers))
            prompts, *answers = ([own[index] for own in split] for index in range(3))
        parts = [self.render_plain(batch, prompts, own, self.options) for own in answers]
        asked = replace(parts[0], texts=Texts.from_strings(prompts))
        return parts if self.joins_prompt else [*parts, asked]

    def _finish(self, parts: list[Rendered], encoded: list[Rows]) -> tuple[Mask, Columns]:
        """Which rows stay, and their columns."""
        found = [with_span_mask(self.core, *pair) for pair in zip(parts, encoded, strict=True)]
        (chosen, _), (rejected, _) = found[:2]
        sizes = [np.diff(rows.bounds) for rows in (chosen, rejected)]
        flat = {"chosen_ids": (chosen.ids, sizes[0]), "rejected_ids": (rejected.ids, sizes[1])}
        if not self.joins_prompt:
            starts = [_answer_starts(found[2][0], *whole) for whole in found[:2]]
            lengths = np.minimum(np.minimum(*starts), shared_lengths(chosen, rejected))
            in_chosen = after(chosen, lengths)
            flat = {
                "prompt_ids": (chosen.ids[~in_chosen], lengths),
                "chosen_ids": (chosen.ids[in_chosen], sizes[0] - lengths),
                "rejected_ids": (rejected.ids[after(rejected, lengths)], sizes[1] - lengths),
            }
        kept = short_enough(np.maximum(*sizes), self.overflow, self.max_length)
        columns = {name: rows_of(*values, kept) for name, values in flat.items()}
        return kept, {n: list_array(r.ids.astype(np.int64), r.bounds) for n, r in columns.items()}


def _answer_starts(prompts: Rows, wholes: Rows, in_span: Mask | None) -> Int64s:
    """The first id that the prompt alone does not give, but none before a row's span.

    A prompt's last tokens may differ once an answer follows. They then go with the answer.
    """
    starts = shared_lengths(prompts, wholes)
    if in_span is None or not in_span.any():
        return starts
    in_spans = row_sums(in_span, wholes.bounds)  # a span goes on to the end of its row
    return np.maximum(starts, np.where(in_spans > 0, np.diff(wholes.bounds) - in_spans, 0))


def _lacks(chosen: Any, question: str) -> bool:
    if not is_chat(chosen):
        return isinstance(chosen, str) and question.strip() not in chosen
    return all(message["role"] != "user" for message in clean_chat(chosen))


def _asked(column: ChatColumn, questions: list[Any] | None) -> ChatColumn:
    """The chats, with a prompt of plain text as the user's message in those that have none."""
    if questions is None:
        return column
    chats = list(column.chats)
    for row, (chat, question) in enumerate(zip(chats, questions, strict=True)):
        if chat and question and all(message["role"] != "user" for message in chat):
            at = int(chat[0]["role"] == "system")
            chats[row] = [*chat[:at], {"role": "user", "content": question}, *chat[at:]]
    return column if chats == column.chats else replace(column, stored=chats)


def _shared_prompts(chosen: ChatColumn, rejected: ChatColumn) -> ChatColumn:
    prompts = []
    for row, pair in enumerate(zip(chosen.chats, rejected.chats, strict=True)):
        prompts.append(start := _split(*pair)[0])
        if not start and all(pair):
            raise ValueError(
                f"In row {row} of this batch, the two chats start with no shared prompt. "
                "Start both with it, or give the prompt as a column of chats."
            )
    return replace(chosen, stored=prompts)


def _split(chosen: Any, rejected: Any) -> tuple[Any, Any, Any]:
    """What both start with, and the two answers. Neither is empty, and a space goes with them."""
    pairs = enumerate(zip(chosen, rejected, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), None)
    if at is None:
        at = max(min(len(chosen), len(rejected)) - 1, 0)
    elif at and chosen[at - 1] == " ":
        at -= 1
    return chosen[:at], chosen[at:], rejected[at:]
