"""What `chat_fn` and `preference_fn` share: from columns of chats or texts to checked ids."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hfplug.arrays.flat import Int64s, Rows, bounds_of
from hfplug.chat import ChatError, ChatOptions, encode_chats, is_chat
from hfplug.chat.checking import spot_check_chats
from hfplug.chat.columns import ChatColumn, read_chats, read_values
from hfplug.chat.masks import Mask
from hfplug.chat.plain import PlainChats
from hfplug.chat.rendering import Rendered, render_column
from hfplug.chat.sandbox import tool_schema
from hfplug.chat.settings import choose_template
from hfplug.core import Core
from hfplug.inputs import Nulls, as_texts
from hfplug.inputs.containers import is_arrow
from hfplug.integrations.datasets.batches import MapBatch, is_one_value
from hfplug.integrations.datasets.map_function import MapFunction

_MASK_ADVICE = (
    "Put {% generation %} and {% endgeneration %} around the assistant's text in the template, or "
    "use prompt and completion columns."
)
_NO_VARIABLES = ("messages", "tokenize", "tokenizer_kwargs", "add_special_tokens")


class Encoded(NamedTuple):
    rows: Rows
    mask: Mask | None
    compiled: Mask


class ChatFunction(MapFunction):
    def __init__(
        self, core: Core, column: str, nulls: Nulls, verify: float, options: ChatOptions
    ) -> None:
        super().__init__(core, column, nulls, verify)
        self.options = options
        # As schemas, tools that were given as functions have a pickle and a stable fingerprint.
        self.arguments = {"tools": options.variables.get("tools")}
        if options.chat_template is not None:
            choose_template(core, options.chat_template, None)  # a wrong name fails now

    def is_row(self, value: Any) -> bool:
        """One chat is itself a list, but of messages."""
        if isinstance(value, list | np.ndarray):
            return len(value) > 0 and is_chat(value[:1])
        return not is_arrow(value) and is_one_value(value)

    def chats(self, batch: MapBatch, name: str) -> ChatColumn:
        """A column with the tools and variables of its rows. Every row is a list."""
        beside = [
            batch.column(other) if other in (batch.names or ()) else None
            for other in ("tools", "chat_template_kwargs")
        ]
        column = read_chats(batch.column(name), *beside)
        if isinstance(column.stored, PlainChats):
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

    def render(self, column: ChatColumn, options: ChatOptions) -> Rendered:
        rendered = render_column(self.core, column, options)
        for row, reason in sorted((rendered.unmasked | rendered.refused).items()):
            advice = _MASK_ADVICE if row in rendered.unmasked else "Mend or filter out such rows."
            chat = column.chats[row] or []
            own = [message for message in chat if message["role"] != "system"]  # which many share
            raise ChatError(
                f"Row {row} of this batch: {reason.rstrip('.')}. {advice} Look for the chat with "
                f"{own or chat!r:.200}"
            )
        return rendered

    def encode_chats(self, column: ChatColumn, **changes: Any) -> Encoded:
        options = replace(self.options, **changes)
        rendered = self.render(column, options)
        rows, mask = encode_chats(self.core, rendered)
        if self.verify:
            spot_check_chats(self.core, column, options, rendered, rows, mask, self.verify)
        return Encoded(rows, mask, rendered.compiled)

    def strings(self, batch: MapBatch, name: str) -> list[str]:
        return self.texts(batch, name).strings()

    def encode_strings(self, strings: list[str]) -> Encoded:
        rows = self.encode(as_texts(strings), self.core.row_template(True))
        return Encoded(rows, None, np.ones(len(rows), np.bool_))

    def completed(self, prompts: list[str], completions: list[str]) -> list[str]:
        """As in TRL, a plain completion ends with the end-of-text token."""
        end = self.options.variables.get("eos_token") or self.core.config.get("eos_token")
        end = end or self.core.vocabulary.tokens[self.core.eos_id()]
        pairs = zip(prompts, completions, strict=True)
        return [prompt + text + ("" if text.endswith(end) else end) for prompt, text in pairs]


def template_variables(tools: Any, documents: Any, variables: Mapping[str, Any]) -> dict[str, Any]:
    for name in variables:
        if name in _NO_VARIABLES or name.startswith("return_"):
            raise TypeError(f"There is no option {name}=, and it cannot be a template variable.")
    given = {"tools": tools and list(map(tool_schema, tools)), "documents": documents}
    return {name: value for name, value in given.items() if value is not None} | dict(variables)


def holds_chats(*columns: Any) -> bool:
    """Whether columns that belong together hold chats, as lists or as JSON, and not plain text."""
    if any(is_arrow(column) and column.type.num_fields for column in columns):
        return True
    values = list(map(read_values, columns))
    if any(isinstance(value, list | np.ndarray) for column in values for value in column):
        return True
    return all(any(map(is_chat, column)) for column in values)


def joined(prompts: ChatColumn, completions: ChatColumn) -> ChatColumn:
    pairs = zip(prompts.chats, completions.chats, strict=True)
    return replace(prompts, stored=[(prompt or []) + (rest or []) for prompt, rest in pairs])


def warn_of_rows(rows: Mask, fault: str) -> None:
    if count := int(rows.sum()):
        warnings.warn(f"{count} of the {len(rows)} rows in this batch {fault}", stacklevel=4)


def prompt_lengths(prompts: Rows, *wholes: Rows) -> Int64s:
    """Where the answers start: at the first id that the prompt alone does not give."""
    lengths: Int64s = np.min([_shared_lengths(prompts, whole) for whole in wholes], axis=0)
    warn_of_rows(
        np.diff(prompts.bounds) - lengths > 1,  # one token may well merge with the answer
        "have a prompt whose ids change once the answer follows, as when a template rewrites "
        "earlier turns. As in TRL, all from the first change on counts as the answer.",
    )
    return lengths


def _shared_lengths(rows: Rows, others: Rows) -> Int64s:
    """How many ids each row has in common with the start of the other."""
    lengths = np.minimum(np.diff(rows.bounds), np.diff(others.bounds))
    heads = [given.ids[~after(given, lengths)] for given in (rows, others)]
    starts = bounds_of(lengths)[:-1]
    differences = np.append(np.flatnonzero(heads[0] != heads[1]), lengths.sum())
    shared: Int64s = np.minimum(differences[differences.searchsorted(starts)] - starts, lengths)
    return shared


def after(rows: Rows, lengths: Int64s) -> Mask:
    """The ids that come after the first `lengths` of their rows."""
    runs = np.stack([lengths, np.diff(rows.bounds) - lengths], axis=1)
    return np.repeat(np.tile([False, True], len(rows)), runs.ravel())
