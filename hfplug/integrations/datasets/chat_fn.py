"""`chat_fn`: the ids of `apply_chat_template`, with labels for fine-tuning."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Rows
from hfplug.chat import ChatError, ChatOptions, Rendered, chat_columns
from hfplug.chat.columns import ChatColumn, TextPairs, holds_chats, joined, read_rows
from hfplug.chat.columns import split_turns as with_turns_split
from hfplug.chat.encoding import with_mask
from hfplug.chat.masks import Mask, row_any
from hfplug.chat.options import Turns
from hfplug.chat.prompts import after
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.chat_function import (
    ChatFunction,
    Overflow,
    check_overflow,
    rows_of,
    short_enough,
    template_variables,
    warn_of_rows,
)
from hfplug.integrations.datasets.length_options import resolve_lengths
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.postprocess.arrow import pending_columns, to_arrow
from hfplug.postprocess.batch import EncodedBatch, TemplatedBatch
from hfplug.postprocess.options import Options, choose_columns
from hfplug.postprocess.row_spec import RowSpec
from hfplug.tokenizer import chat_core_of

IGNORED = -100  # the label that the loss skips
_MASKS = ("completion_mask", "assistant_masks", "labels")
_SAMPLE = 8  # rows in a first batch; if none of so many has a label, the data or an option is wrong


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
    allow_dropped: bool = False,
    return_labels: bool | None = None,
    return_assistant_tokens_mask: bool = False,
    last_turn_only: bool = False,
    split_turns: bool = False,
    drop_unlabeled: bool = False,
    return_compiled: bool = False,
    padding: bool | str = False,
    truncation: bool | str = False,
    max_length: int | None = None,
    overflow: Overflow = None,
    pad_to_multiple_of: int | None = None,
    padding_side: str | None = None,
    truncation_side: str | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
    **variables: Any,
) -> MapFunction:
    """A function for `Dataset.map` that adds the "input_ids" of each chat in `column`.

    The options are those of `apply_chat_template`, and other keywords go to the template. The
    columns "system", "tools" and "chat_template_kwargs" apply row by row. A message or a call that
    the template leaves out is an error, unless `allow_dropped`.

    `return_labels` adds "labels", which are -100 outside the assistant's turns, or outside the last
    one with `last_turn_only`. `prompt` and `completion` name two columns of chats or plain text,
    which get labels on the second unasked. If there is no "messages", columns of these names serve,
    or "conversations", or Alpaca's.

    Three options change the number of rows. `split_turns` gives a row for each trained turn.
    `overflow="drop"` leaves out the rows longer than `max_length`, and `drop_unlabeled` those with
    no label. `return_compiled` adds "compiled", which says whether a row took the fast way.
    """
    if not isinstance(completion, str | None):
        raise TypeError(f"completion must be the name of one column, not {completion!r:.80}.")
    if prompt is not None:
        column, completion = prompt, completion or "completion"
    if (last_turn_only or split_turns or drop_unlabeled) and not return_assistant_tokens_mask:
        if return_labels is False:
            raise ValueError(
                "last_turn_only, split_turns and drop_unlabeled need return_labels or "
                "return_assistant_tokens_mask."
            )
        return_labels = True
    if last_turn_only and split_turns:
        raise ValueError("split_turns trains every turn, and last_turn_only one. Pass one of them.")
    has_spans = return_labels or return_assistant_tokens_mask
    if continue_final_message and has_spans:
        raise ValueError(
            "continue_final_message makes a prompt, which has no labels or assistant mask. "
            "Leave out one or the other."
        )
    check_overflow(overflow, max_length, ("drop", "error", "truncate"))
    if overflow and truncation not in (False, None, "do_not_truncate"):
        raise ValueError("truncation and overflow both say what becomes of long rows. Pass one.")
    core = chat_core_of(tok)
    turns: Turns = "last" if last_turn_only or split_turns else "all"
    if return_assistant_tokens_mask and sanitize_control_tokens is None:
        sanitize_control_tokens = False  # transformers leaves the tokenizer's default out then
    given = {"tools": tools, "documents": documents, **variables}
    options = ChatOptions(
        chat_template,
        turns if has_spans else None,
        template_variables(chat_fn, core, chat_template, given),
        bool(add_generation_prompt),
        continue_final_message,
        sanitize_control_tokens,
        allow_dropped=bool(allow_dropped),
        split_turns=bool(split_turns),
    )
    lengths = resolve_lengths(
        core,
        padding=padding,
        truncation=overflow == "truncate" if overflow else truncation,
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
    function.overflow, function.max_length = overflow, max_length
    function.drops_unlabeled = bool(drop_unlabeled)
    function.returns_labels = return_labels
    function.returns_mask = return_assistant_tokens_mask
    function.returns_compiled = return_compiled
    function.keeps_rows = not (split_turns or drop_unlabeled or overflow == "drop")
    return function


class _Chat(ChatFunction):
    spec: RowSpec
    completion: str | None
    overflow: Overflow
    max_length: int | None
    drops_unlabeled: bool
    returns_labels: bool | None  # None: only for prompts with completions
    returns_mask: bool
    returns_compiled: bool
    has_met_label = False

    def result(self, batch: MapBatch) -> Any:
        parts = self._choose_columns(batch)
        self.check_batched(batch)
        rendered, assistant = self._render(batch, parts)
        names = self._names(has_prompts="completion" in parts)
        encoded = self.submit_all(batch, [rendered, *filter(None, [rendered.prompts])])
        finish = partial(self._finish, names, rendered, assistant)
        if not self.keeps_rows:
            kept, columns = finish(encoded.result())
            origins = np.arange(len(kept)) if rendered.origins is None else rendered.origins
            return batch.with_rows(origins[kept], columns)
        if self.overflow == "error" or self._may_warn(rendered):
            return batch.with_columns(finish(encoded.result())[1])
        self.has_met_label |= len(rendered.texts) > 0
        pending = encoded.then(lambda rows: finish(rows)[1])
        return batch.with_columns(pending_columns(names, len(rendered.texts), pending))

    def _choose_columns(self, batch: MapBatch) -> dict[str, str]:
        """In place of the default column, the other usual names serve."""
        names, column = batch.names or [], self.column
        parts = {}
        if self.completion is not None:
            is_default = column == "messages" and "prompt" in names
            parts = {"prompt": "prompt" if is_default else column, "completion": self.completion}
        elif column in ("messages", "instruction"):
            parts = chat_columns(names, None if column == "messages" else column)
        parts = parts or {"messages": column}
        if (first := next(iter(parts.values()))) != column and not batch.is_row:
            batch.is_row = self.is_row(batch.column(first))
        return parts

    def _render(self, batch: MapBatch, parts: dict[str, str]) -> tuple[Rendered, Rendered | None]:
        """The rows, and the same with the spans of `assistant_masks` if those are others."""
        options = self.options
        chats: ChatColumn | TextPairs
        if "completion" in parts:
            options = replace(options, spans=options.spans or "all")
            prompt, completion = parts.values()
            if not holds_chats(batch.column(prompt), batch.column(completion)):
                prompts, completions = self.strings(batch, prompt), self.strings(batch, completion)
                return self.render_plain(batch, prompts, completions, options), None
            chats = joined(self.chats(batch, prompt), self.chats(batch, completion, alone=True))
        else:
            columns = {part: batch.column(name) for part, name in parts.items()}
            chats = read_rows(columns | self.beside(batch))
            assert isinstance(chats, ChatColumn)
            chats = self.checked(chats, next(iter(parts.values())))
        if options.split_turns:
            chats = with_turns_split(chats)
        rendered = self.render(chats, options)
        if self.returns_mask and chats.prompts is not None:
            return rendered, self.render(replace(chats, prompts=None), options)
        return rendered, None

    def _names(self, has_prompts: bool) -> list[str]:
        wanted = {
            "completion_mask": has_prompts,
            "assistant_masks": self.returns_mask,
            "labels": has_prompts if self.returns_labels is None else self.returns_labels,
            "compiled": self.returns_compiled,
        }
        return [*self.spec.options.columns, *(name for name in wanted if wanted[name])]

    def _may_warn(self, rendered: Rendered) -> bool:
        """A warning must come from the call for its own batch, where the user's filters apply."""
        if rendered.sanitized or (spans := rendered.spans) is None:
            return bool(rendered.sanitized)
        labelled = np.zeros(len(rendered.texts), np.bool_)
        if rendered.prompts is not None:
            labelled = np.diff(rendered.texts.bounds) > np.diff(rendered.prompts.texts.bounds)
            labelled[spans.rows] = False
        labelled[spans.rows[spans.ends > spans.starts]] = True
        return bool(self.spec.options.truncation) or not labelled.all()

    def _finish(
        self, names: list[str], rendered: Rendered, assistant: Rendered | None, encoded: list[Rows]
    ) -> tuple[Mask, Columns]:
        """Which rows stay, and their columns."""
        rows, trained = with_mask(self.core, rendered, *encoded)
        masks = {name: trained for name in names if name in _MASKS and trained is not None}
        if assistant is not None:
            _, turns = with_mask(self.core, assistant, encoded[0])
            assert turns is not None
            masks["assistant_masks"] = turns
            if "labels" in masks:
                masks["labels"] = masks["labels"] & turns

        lengths = np.diff(rows.bounds)
        kept = short_enough(lengths, self.overflow, self.max_length)
        if trained is not None:
            kept &= self._check_labels(rows, masks.get("labels", trained), kept)
        if not kept.all():
            masks = {name: mask[np.repeat(kept, lengths)] for name, mask in masks.items()}
            rows = rows_of(rows.ids, lengths, kept)

        as_they_are = not (self.spec.options.truncation or self.spec.options.padding)
        cut = TemplatedBatch(self.spec, rows) if as_they_are else EncodedBatch(self.spec, [rows])
        columns = to_arrow(cut)
        for name, mask in masks.items():
            mask = mask if as_they_are else cut.gather([mask.astype(np.int32)], 0) > 0
            values = np.where(mask, cut.ids, np.int64(IGNORED)) if name == "labels" else mask
            columns[name] = list_array(values.astype(np.int64, copy=False), cut.bounds)
        if self.returns_compiled:
            columns["compiled"] = pa.array(rendered.compiled[kept])
        return kept, columns

    def _check_labels(self, rows: Rows, trained: Mask, kept: Mask) -> Mask:
        """Report the `kept` rows that will have no label. Returns the rows that may stay."""
        lengths = np.diff(rows.bounds)
        labelled = stays_labelled = row_any(trained, rows.bounds)
        if cut := self.spec.options.truncation:
            lost = np.maximum(lengths - cut.max_length, 0)
            left = after(rows, lost) if cut.side == "left" else ~after(rows, lengths - lost)
            stays_labelled = row_any(trained & left, rows.bounds)
        self.has_met_label |= bool(stays_labelled.any())
        if self.drops_unlabeled:
            warn_of_rows(kept & ~stays_labelled, "have no label, and are left out.")
            return stays_labelled
        if not self.has_met_label and np.count_nonzero(lengths) >= _SAMPLE:
            cause = "Raise max_length" if labelled.any() else "They need an assistant's turn"
            raise ChatError(
                f"None of the first {len(rows)} rows has a label, so there is nothing to train on. "
                f"{cause}, or pass drop_unlabeled=True to leave such rows out."
            )
        way_out = "Pass drop_unlabeled=True to leave them out."
        warn_of_rows(
            kept & ~labelled & (lengths > 0),
            f"have nothing to train on. They may lack an assistant's turn. {way_out}",
        )
        warn_of_rows(labelled & ~stays_labelled, f"have no label left after truncation. {way_out}")
        return kept
