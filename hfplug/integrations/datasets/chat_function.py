"""What `chat_fn` and `preference_fn` share: from columns of chats or texts to checked ids."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from hfplug.arrays.flat import Int64s, Rows, bounds_of
from hfplug.chat import BESIDE_CHATS, ChatError, ChatOptions, Rendered, is_chat
from hfplug.chat.checking import spot_check_chats
from hfplug.chat.columns import ChatColumn, TextPairs, read_chats
from hfplug.chat.encoding import encode_together, with_span_mask
from hfplug.chat.forms import OR_ALLOW
from hfplug.chat.keywords import check_keywords
from hfplug.chat.masks import Mask
from hfplug.chat.rendering import render_column, render_text_pairs
from hfplug.chat.sandbox import tool_schema
from hfplug.chat.settings import choose_template
from hfplug.chat.values import collector_paused
from hfplug.core import Core
from hfplug.inputs import Nulls
from hfplug.inputs.containers import is_arrow
from hfplug.integrations.datasets.batches import MapBatch, is_lazy_frame, is_one_value
from hfplug.integrations.datasets.map_function import MapFunction
from hfplug.parallel.batch.pending import Pending
from hfplug.spec.loading.config import chat_templates

Overflow = Literal["drop", "error", "truncate"] | None

_MASK_ADVICE = (
    "Put {% generation %} and {% endgeneration %} around the assistant's text in the template, or "
    "use prompt and completion columns."
)
_OWN_VARIABLES = ("pad_token", "eos_token")  # padding and plain completions read these too


class ChatFunction(MapFunction):
    def __init__(
        self, core: Core, column: str, nulls: Nulls, verify: float, options: ChatOptions
    ) -> None:
        super().__init__(core, column, nulls, verify)
        self.options = options
        # As schemas, tools that were given as functions have a pickle and a stable fingerprint.
        self.arguments = {"tools": options.variables.get("tools")}

    def __call__(self, given: Any, *others: Any) -> Any:
        if others or is_lazy_frame(given):
            return super().__call__(given, *others)
        with collector_paused():
            return self.result(MapBatch(given, self.column, self.is_row))

    def result(self, batch: MapBatch) -> Any:
        """All that the function returns, as it may change the number of rows."""
        raise NotImplementedError

    def check_batched(self, batch: MapBatch) -> None:
        if batch.is_row and not self.keeps_rows:
            raise ValueError(
                f"With these options, {self.__name__} changes the number of rows. Map it with "
                "batched=True."
            )

    def is_row(self, value: Any) -> bool:
        """One chat is itself a list, but of messages."""
        if isinstance(value, list | np.ndarray):
            return len(value) > 0 and is_chat(value[:1])
        return not is_arrow(value) and is_one_value(value)

    def beside(self, batch: MapBatch) -> dict[str, Any]:
        """The columns that go with the chats, row by row."""
        names = {name.strip().casefold(): name for name in batch.names or ()}
        return {part: batch.column(names[part]) for part in BESIDE_CHATS if part in names}

    def chats(self, batch: MapBatch, name: str, alone: bool = False) -> ChatColumn:
        """Every row is a list. Unless `alone`, the system, tools and variables columns apply."""
        beside = {} if alone else self.beside(batch)
        return self.checked(read_chats(batch.column(name), *map(beside.get, BESIDE_CHATS)), name)

    def checked(self, column: ChatColumn, name: str) -> ChatColumn:
        if not isinstance(column.stored, list):
            return column
        for row, reason in column.refused.items():
            raise ChatError(
                f"Row {row} of this batch of column {name!r}: {reason}. A chat is a list of "
                'messages with "role" and "content", or its JSON. For plain text, use tokenize_fn.'
            )
        for row, chat in enumerate(column.chats):
            if not chat and self.nulls == "error":
                raise ChatError(
                    f"Found {'a null' if chat is None else 'no messages'} in row {row} of this "
                    f'batch of column {name!r}. Filter such rows out, or pass nulls="empty".'
                )
        return replace(column, stored=[chat or [] for chat in column.chats])

    def strings(self, batch: MapBatch, name: str) -> list[str]:
        return self.texts(batch, name).strings()

    def render(self, column: ChatColumn, options: ChatOptions) -> Rendered:
        return self.accepted(column, options, render_column(self.core, column, options))

    def render_plain(
        self, batch: MapBatch, prompts: list[str], completions: list[str], options: ChatOptions
    ) -> Rendered:
        pairs = TextPairs(prompts, completions, self.beside(batch))
        rendered = render_text_pairs(self.core, pairs, options)
        for row, reason in rendered.refused.items():
            raise ChatError(f"Row {row} of this batch: {reason}.")
        return rendered

    def accepted(self, column: ChatColumn, options: ChatOptions, rendered: Rendered) -> Rendered:
        """Raise for the first row that has no text or no spans, or that `verify` finds wrong."""
        for row, reason in sorted((rendered.unmasked | rendered.refused).items()):
            advice = _MASK_ADVICE if row in rendered.unmasked else "Mend or filter out such rows."
            advice = "" if reason.endswith(OR_ALLOW) else f" {advice}"
            chat = column.chats[row] or []
            # Many chats share a system message, so it would not identify this one.
            own = [message for message in chat if message["role"] != "system"]
            raise ChatError(
                f"Row {row if column.origins is None else column.origins[row]} of this batch: "
                f"{reason.rstrip('.')}.{advice} Look for the chat with {own or chat!r:.200}"
            )
        if self.verify:
            if column.prompts is not None:  # its spans only narrow a mask that comes from the ids
                column = replace(column, prompts=None)
                options, checked = replace(options, spans=None), replace(rendered, spans=None)
            else:
                checked = rendered
            rows, mask = with_span_mask(self.core, checked, self.core.encode(checked.texts))
            spot_check_chats(self.core, column, options, checked, rows, mask, self.verify)
        return rendered

    def submit_all(self, batch: MapBatch, parts: list[Rendered]) -> Pending[list[Rows]]:
        """The ids of each part's texts."""
        return encode_together(self.core, parts, partial(self.submit, batch))


def template_variables(
    factory: Callable[..., Any], core: Core, template: Any, given: Mapping[str, Any]
) -> dict[str, Any]:
    """What the template gets from the keywords of `factory`, which are checked."""
    given = {k: v for k, v in given.items() if v is not None or k not in ("tools", "documents")}
    templates = list(chat_templates(core.config).values())
    if isinstance(template, str):
        templates = [choose_template(core, template, None)]  # a wrong name fails now
    options = list(inspect.signature(factory).parameters)[1:-1]
    keywords = [name for name in given if name not in _OWN_VARIABLES]
    check_keywords(factory.__name__, keywords, options, templates)
    return given | ({"tools": list(map(tool_schema, given["tools"]))} if "tools" in given else {})


def check_overflow(overflow: Any, max_length: Any, choices: tuple[str, ...]) -> None:
    if overflow is None:
        return
    if overflow not in choices:
        raise ValueError(f"overflow must be one of {list(choices)}, not {overflow!r}.")
    if not isinstance(max_length, int | np.integer) or max_length < 1:
        raise ValueError(f"overflow={overflow!r} needs a positive max_length, not {max_length!r}.")


def short_enough(lengths: Int64s, overflow: Overflow, max_length: int | None) -> Mask:
    """The rows that `overflow` keeps. It counts the others in a warning, or raises."""
    if overflow not in ("drop", "error") or max_length is None:
        return np.ones(len(lengths), np.bool_)
    too_long = lengths > max_length
    if overflow == "error" and too_long.any():
        raise ValueError(
            f"{too_long.sum()} rows of this batch are longer than max_length={max_length}, up to "
            f'{lengths.max()} tokens. Raise it, or pass overflow="drop" to leave them out.'
        )
    warn_of_rows(too_long, f"are longer than {max_length} tokens, and are left out.")
    return ~too_long


def warn_of_rows(rows: Mask, fault: str) -> None:
    if count := int(rows.sum()):
        warnings.warn(f"{count} of the {len(rows)} rows in this batch {fault}", stacklevel=4)


def rows_of(ids: Any, lengths: Int64s, kept: Mask) -> Rows:
    """The `kept` rows of a flat array."""
    return Rows(ids[np.repeat(kept, lengths)], bounds_of(lengths[kept]))
