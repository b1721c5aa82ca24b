"""`preference_fn`: the columns that TRL's `DPOTrainer` prepares."""

from dataclasses import replace
from typing import Any

import numpy as np

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Rows, bounds_of
from hfplug.chat import ChatOptions
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.chat_function import (
    ChatFunction,
    after,
    holds_chats,
    joined,
    prompt_lengths,
    template_variables,
)
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.tokenizer import core_of

_LEFT_TO_THE_TRAINER = {"max_length", "truncation", "padding", "add_generation_prompt"}


@map_function
def preference_fn(
    tok: Any,
    *,
    prompt: str | None = "prompt",
    chosen: str = "chosen",
    rejected: str = "rejected",
    chat_template: str | None = None,
    tools: list[Any] | None = None,
    documents: list[dict[str, str]] | None = None,
    sanitize_control_tokens: bool | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
    **variables: Any,
) -> MapFunction:
    """A function for `Dataset.map` that adds "prompt_ids", "chosen_ids" and "rejected_ids".

    `prompt`, `chosen` and `rejected` name columns of chats or of plain text. Without a prompt, it
    is what the other two start with. The other options are those of `chat_fn`.
    """
    if unknown := variables.keys() & _LEFT_TO_THE_TRAINER:
        raise TypeError(f"preference_fn has no option {min(unknown)}=. The trainer does that.")
    given = template_variables(tools, documents, variables)
    options = ChatOptions(chat_template, None, given, False, False, sanitize_control_tokens)
    function = _Preference(core_of(tok), chosen, nulls, verify, options)
    function.prompt, function.rejected = prompt, rejected
    return function


class _Preference(ChatFunction):
    prompt: str | None
    rejected: str

    def columns(self, batch: MapBatch) -> Columns:
        prompt = self.prompt
        if prompt == "prompt" and prompt not in (batch.names or ()):
            prompt = None
        if holds_chats(batch.column(self.column), batch.column(self.rejected)):
            asked, *answered = self._encode_chats(batch, prompt)
        else:
            asked, *answered = self._encode_strings(batch, prompt)
        # A prompt's last tokens may differ once an answer follows. They then go with the answers.
        lengths = prompt_lengths(asked, *answered)
        parts = {"prompt_ids": (asked.ids[~after(asked, lengths)], lengths)}
        for name, rows in zip(("chosen_ids", "rejected_ids"), answered, strict=True):
            parts[name] = rows.ids[after(rows, lengths)], np.diff(rows.bounds) - lengths
        return {
            name: list_array(ids.astype(np.int64), bounds_of(sizes))
            for name, (ids, sizes) in parts.items()
        }

    def _encode_chats(self, batch: MapBatch, prompt: str | None) -> list[Rows]:
        wholes = [self.chats(batch, name) for name in (self.column, self.rejected)]
        # Many datasets keep the question as text beside two whole chats.
        if prompt is None or not holds_chats(batch.column(prompt)):
            pairs = list(zip(wholes[0].chats, wholes[1].chats, strict=True))
            prompts = replace(wholes[0], stored=[_split(*pair)[0] for pair in pairs])
            for row, (start, pair) in enumerate(zip(prompts.chats, pairs, strict=True)):
                if not start and all(pair):
                    raise ValueError(
                        f"In row {row} of this batch, the two chats start with no shared prompt. "
                        "Start both with it, or give the prompt as a column of chats."
                    )
        else:
            prompts = self.chats(batch, prompt)
            wholes = [joined(prompts, answers) for answers in wholes]
        asked = self.encode_chats(prompts, add_generation_prompt=True)
        return [asked.rows, *(self.encode_chats(whole).rows for whole in wholes)]

    def _encode_strings(self, batch: MapBatch, prompt: str | None) -> list[Rows]:
        answers = [self.strings(batch, name) for name in (self.column, self.rejected)]
        if prompt is None:
            parts = list(map(_split, *answers))
            prompts, *answers = ([part[index] for part in parts] for index in range(3))
        else:
            prompts = self.strings(batch, prompt)
        texts = [prompts, *(self.completed(prompts, endings) for endings in answers)]
        return [self.encode_strings(strings).rows for strings in texts]


def _split(chosen: Any, rejected: Any) -> tuple[Any, Any, Any]:
    """TRL's implicit prompt, and the two answers. Neither is empty, and a space goes with them."""
    pairs = enumerate(zip(chosen, rejected, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), None)
    if at is None:
        at = max(min(len(chosen), len(rejected)) - 1, 0)
    elif chosen[at - 1] == " ":
        at -= 1
    return chosen[:at], chosen[at:], rejected[at:]
