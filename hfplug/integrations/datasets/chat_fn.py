"""`chat_fn`: the ids of `apply_chat_template`, with labels for fine-tuning."""

from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import BARE
from hfplug.chat import ChatOptions
from hfplug.chat.encoding import finish_chats
from hfplug.chat.masks import Mask, row_any
from hfplug.chat.options import Turns
from hfplug.chat.rendering import Rendered
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.chat_function import (
    ChatFunction,
    Encoded,
    after,
    holds_chats,
    joined,
    prompt_lengths,
    template_variables,
    warn_of_rows,
)
from hfplug.integrations.datasets.length_options import resolve_lengths
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.postprocess.arrow import late_columns, to_arrow
from hfplug.postprocess.batch import EncodedBatch, TemplatedBatch
from hfplug.postprocess.options import Options, choose_columns
from hfplug.postprocess.row_spec import RowSpec
from hfplug.tokenizer import core_of

IGNORED = -100  # the label that the loss skips


@map_function
def chat_fn(
    tok: Any,
    column: str = "messages",
    *,
    prompt: str | None = None,
    completion: str | None = None,
    chat_template: str | None = None,
    tools: list[Any] | None = None,
    documents: list[dict[str, str]] | None = None,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    sanitize_control_tokens: bool | None = None,
    return_labels: bool = False,
    return_assistant_tokens_mask: bool = False,
    last_turn_only: bool = False,
    return_compiled: bool = False,
    padding: bool | str = False,
    truncation: bool | str = False,
    max_length: int | None = None,
    pad_to_multiple_of: int | None = None,
    padding_side: str | None = None,
    truncation_side: str | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
    **variables: Any,
) -> MapFunction:
    """A function for `Dataset.map` that adds the "input_ids" of each chat in `column`.

    The options are those of `apply_chat_template`, and other keywords go to the template. The
    columns "tools" and "chat_template_kwargs" apply row by row.

    `return_labels` adds "labels", which are -100 outside the assistant's turns, or outside the last
    one with `last_turn_only`. `prompt` and `completion` name two columns of chats or plain text,
    with the labels on the second. Columns of these names serve if there is no "messages".
    `return_compiled` adds "compiled", which says whether a row took the fast way.
    """
    if last_turn_only and not (return_labels or return_assistant_tokens_mask):
        raise ValueError("last_turn_only needs return_labels or return_assistant_tokens_mask.")
    if not isinstance(completion, str | None):
        raise TypeError(f"completion must be the name of one column, not {completion!r:.80}.")
    if prompt is not None:
        column, completion = prompt, completion or "completion"
    core = core_of(tok)
    turns: Turns = "last" if last_turn_only else "all"
    if return_assistant_tokens_mask and sanitize_control_tokens is None:
        sanitize_control_tokens = False  # transformers leaves the tokenizer's default out then
    options = ChatOptions(
        chat_template,
        turns if return_labels or return_assistant_tokens_mask else None,
        template_variables(tools, documents, variables),
        bool(add_generation_prompt),
        continue_final_message,
        sanitize_control_tokens,
    )
    lengths = resolve_lengths(
        core,
        padding=padding,
        truncation=truncation,
        max_length=max_length,
        stride=0,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side,
        truncation_side=truncation_side,
        pad_token=variables.get("pad_token"),
    )
    names = core.config.get("model_input_names", ["attention_mask"])
    inputs = choose_columns("token_type_ids" in names, "attention_mask" in names, *[False] * 4)
    function = _Chat(core, column, nulls, verify, options)
    function.spec = RowSpec(None, Options(False, *lengths, inputs), False)
    function.completion = completion
    function.returns_labels = return_labels
    function.returns_mask = return_assistant_tokens_mask
    function.returns_compiled = return_compiled
    return function


class _Chat(ChatFunction):
    spec: RowSpec
    completion: str | None
    returns_labels: bool
    returns_mask: bool
    returns_compiled: bool

    def columns(self, batch: MapBatch) -> Columns:
        column, completion = self._choose_columns(batch)
        if completion is not None:
            prompts, whole = self._encode_pairs(batch, column, completion)
            return self._columns_of(whole, prompts)
        chats = self.chats(batch, column)
        if self.verify or not batch.takes_late_columns:
            return self._columns_of(self.encode_chats(chats))
        rendered = self.render(chats, self.options)
        texts = rendered.texts
        shared = None if self._may_warn(rendered) else self.core.scheduler.encode_late(texts, BARE)

        def finish() -> Columns:
            rows = shared.result() if shared else self.core.encode(texts)
            rows, mask = finish_chats(self.core, rendered, rows)
            return self._columns_of(Encoded(rows, mask, rendered.compiled))

        return late_columns(self._names(), len(texts), finish) if shared else finish()

    def _may_warn(self, rendered: Rendered) -> bool:
        """A warning must come from the call for its own batch, where the user's filters apply."""
        if rendered.sanitized or (spans := rendered.spans) is None:
            return bool(rendered.sanitized)
        labelled = np.unique(spans.rows[spans.ends > spans.starts])
        return bool(self.spec.options.truncation) or len(labelled) < len(rendered.texts)

    def _names(self) -> list[str]:
        """Of the columns for whole chats."""
        wanted = {
            "assistant_masks": self.returns_mask,
            "labels": self.returns_labels,
            "compiled": self.returns_compiled,
        }
        return [*self.spec.options.columns, *(name for name in wanted if wanted[name])]

    def _columns_of(self, whole: Encoded, prompts: Encoded | None = None) -> Columns:
        rows, assistant, compiled = whole
        masks: dict[str, Mask | None] = {}
        trained = assistant
        if prompts is not None:
            trained = masks["completion_mask"] = after(rows, prompt_lengths(prompts.rows, rows))
            trained = trained if assistant is None else trained & assistant
        if self.returns_mask:
            masks["assistant_masks"] = trained if assistant is None else assistant

        as_they_are = not (self.spec.options.truncation or self.spec.options.padding)
        cut = TemplatedBatch(self.spec, rows) if as_they_are else EncodedBatch(self.spec, [rows])

        def arranged(mask: Any) -> Any:
            return mask if as_they_are else cut.gather([mask.astype(np.int32)], 0) > 0

        columns = to_arrow(cut)
        for name, mask in masks.items():
            columns[name] = list_array(arranged(mask).astype(np.int64), cut.bounds)
        if self.options.spans and trained is not None:
            kept = arranged(trained)
            labelled = row_any(trained, rows.bounds)
            unlabelled = ~labelled & (np.diff(rows.bounds) > 0)
            warn_of_rows(unlabelled, "have nothing to train on. They may lack an assistant's turn.")
            lost = labelled & ~row_any(kept, cut.bounds)
            warn_of_rows(
                lost, "have no label left after truncation. Raise max_length, or drop them."
            )
            if self.returns_labels:
                columns["labels"] = list_array(
                    np.where(kept, cut.ids, np.int64(IGNORED)), cut.bounds
                )
        if self.returns_compiled:
            columns["compiled"] = pa.array(compiled)
        return columns

    def _choose_columns(self, batch: MapBatch) -> tuple[str, str | None]:
        """In place of the default column, TRL's other names serve."""
        names, column, completion = batch.names or [], self.column, self.completion
        if column == "messages" and (completion or column not in names):
            if "prompt" in names and (completion or "completion" in names):
                column, completion = "prompt", completion or "completion"
            elif "conversations" in names:
                column = "conversations"
        if column != self.column and not batch.is_row:
            batch.is_row = self.is_row(batch.column(column))
        return column, completion

    def _encode_pairs(self, batch: MapBatch, *names: str) -> tuple[Encoded, Encoded]:
        """The prompts alone, and with their completions."""
        if not holds_chats(*map(batch.column, names)):
            texts, endings = (self.strings(batch, name) for name in names)
            return self.encode_strings(texts), self.encode_strings(self.completed(texts, endings))
        prompts, completions = (self.chats(batch, name) for name in names)
        spans = self.options.spans if self.returns_mask or self.options.spans == "last" else None
        asking = {"spans": None, "add_generation_prompt": True, "continue_final_message": False}
        whole = self.encode_chats(joined(prompts, completions), spans=spans)
        return self.encode_chats(prompts, **asking), whole
