"""Render rows of chats as people store them. The map functions and the commands share this."""

import operator
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from hfplug.chat import sandbox
from hfplug.chat.columns import (
    ChatColumn,
    TextPairs,
    is_trained,
    read_rows,
    split_turns,
    with_prompt_untrained,
)
from hfplug.chat.forms import OR_ALLOW
from hfplug.chat.masks import Mask, Spans
from hfplug.chat.options import Chat, ChatOptions, Variables
from hfplug.chat.plain import PlainChats, read_plain
from hfplug.chat.prompts import end_of_text, starts_with, with_end
from hfplug.chat.renderer import SURROGATE, Rendered, Renderer, unicode_texts
from hfplug.chat.values import collector_paused, read_values
from hfplug.core import Core
from hfplug.inputs.containers import is_arrow


@collector_paused()
def render_rows(core: Core, columns: Mapping[str, Any], options: ChatOptions) -> Rendered:
    """`columns` holds the parts of `chat_columns`, and any of `BESIDE_CHATS`.

    No single row raises an error.
    """
    rows = read_rows(columns)
    if isinstance(rows, TextPairs):
        return render_text_pairs(core, rows, options)
    return render_column(core, split_turns(rows) if options.split_turns else rows, options)


def render_column(core: Core, column: ChatColumn, options: ChatOptions) -> Rendered:
    if options.spans and options.split_turns:
        options = replace(options, spans="last")
    if not options.spans or column.prompts is None:
        return Renderer(core, options).render(column)
    whole = Renderer(core, replace(options, spans=None)).render(column)
    prompts = render_prompts(core, column.prompts, options)
    if options.spans == "last" or options.add_generation_prompt:
        mixed = np.ones(len(whole.texts), np.bool_)
    else:
        mixed = _has_untrained_completion(column)
    return with_completion_spans(core, column, options, whole, prompts, mixed)


def render_prompts(core: Core, prompts: ChatColumn, options: ChatOptions) -> Rendered:
    """Prompts only show where completions start, so they are not checked for dropped messages."""
    asking = replace(options, spans=None, add_generation_prompt=True, continue_final_message=False)
    return Renderer(core, replace(asking, allow_dropped=True)).render(prompts)


def with_completion_spans(
    core: Core,
    column: ChatColumn,
    options: ChatOptions,
    whole: Rendered,
    prompts: Rendered,
    mixed: Mask,
) -> Rendered:
    """`whole`, with spans in the rows where not all that follows the prompt's ids is to be trained.

    The completion of a `mixed` row holds more than trained turns. In other rows, the template may
    write the prompt differently once an answer follows, so that its ids end too early.
    """
    refused = dict(sorted((prompts.refused | whole.refused).items()))
    rows = np.flatnonzero(mixed | ~starts_with(whole.texts, prompts.texts)).tolist()
    edges: list[list[int]] = [[] for _ in mixed]
    unmasked = {}
    if rows := [row for row in rows if row not in refused]:
        chats: list[Chat | None] = [None] * len(mixed)
        for row in rows:
            chats[row] = with_prompt_untrained(column, row)
        options = replace(options, spans=options.spans or "all")
        found = Renderer(core, options).render(ChatColumn(chats, column.variables))
        unmasked, sizes = found.unmasked, np.diff(whole.texts.bounds).tolist()
        for row in rows:
            own = [edge for span in found.spans_of(row) for edge in span]
            edges[row] = [0, 0] if not own else own if mixed[row] else [own[0], sizes[row]]
    spans = Spans.of(edges)
    return replace(whole, spans=spans, refused=refused, unmasked=unmasked, prompts=prompts)


def _has_untrained_completion(column: ChatColumn) -> Mask:
    """Whether each row's completion holds anything but trained turns of the assistant."""
    assert column.prompts is not None
    whole, prompts = column.stored, column.prompts.stored
    if isinstance(whole, PlainChats) and isinstance(prompts, PlainChats):
        mixed: Mask = whole.other_than_assistant() > prompts.other_than_assistant()
        return mixed
    pairs = zip(column.chats, column.prompts.chats, strict=True)
    completions = ((chat or [])[len(prompt or ()) :] for chat, prompt in pairs)
    return np.fromiter((not all(map(is_trained, own)) for own in completions), np.bool_)


def render_text_pairs(core: Core, pairs: TextPairs, options: ChatOptions) -> Rendered:
    end, size = end_of_text(core, options.variables), len(pairs.prompts)
    prompts, wholes, refused = [""] * size, [""] * size, {}
    nulls = np.zeros(size, np.bool_)
    for row, (prompt, completion) in enumerate(zip(pairs.prompts, pairs.completions, strict=True)):
        if isinstance(prompt, str) and isinstance(completion, str):
            prompts[row], wholes[row] = prompt, prompt + with_end(completion, end)
        elif prompt is None and completion is None:
            nulls[row] = True
        else:
            refused[row] = f"its {'completion' if isinstance(prompt, str) else 'prompt'} is no text"
    if not options.allow_dropped:
        for row, reason in _without_place(pairs.beside).items():
            prompts[row], wholes[row], nulls[row], refused[row] = "", "", False, reason
    texts, broken = unicode_texts(wholes)
    refused = dict(sorted((refused | dict.fromkeys(broken, SURROGATE)).items()))
    rendered = Rendered(texts, nulls, ~nulls, refused=refused, is_plain_text=True)
    core.warn_of_second_start(texts, "them without it")
    if not options.spans:
        return rendered
    asked = replace(rendered, texts=unicode_texts(prompts)[0])
    return replace(rendered, spans=Spans.of([()] * size), prompts=asked)


def _without_place(beside: Mapping[str, Any]) -> dict[int, str]:
    """The rows of plain text that have a system message or tools, each with its error."""
    return {
        row: (
            f'its prompt is plain text, which has no place for the column "{name}". Put that into '
            f"the prompt and remove the column, or store the row as chat messages, {OR_ALLOW}"
        )
        for name in ("tools", "system")
        if name in beside
        for row, value in enumerate(read_values(beside[name]))
        if (value.strip() not in ("", "[]") if isinstance(value, str) else _has_items(value))
    }


def _has_items(value: Any) -> bool:
    return isinstance(value, Sized) and len(value) > 0


@collector_paused()
def render_as_given(
    core: Core, chats: Any, options: ChatOptions, variables: Sequence[Variables] | None = None
) -> Rendered:
    """Only what `apply_chat_template` does: nothing is cleaned, fitted or checked.

    `chats` is a column, or a tuple of columns that are joined row by row. `variables` has each
    row's own.
    """
    parts = chats if isinstance(chats, tuple) else (chats,)
    own = {row: dict(given) for row, given in enumerate(variables or ()) if given}
    plain = [read_plain(part, cleans=False) if is_arrow(part) else None for part in parts]
    stored: Any
    if all(plain) and not own:
        stored = reduce(operator.add, plain)
    else:
        lists = [part.to_pylist() if is_arrow(part) else part for part in parts]
        stored = [list(chain(*row)) for row in zip(*lists, strict=True)]
        stored = [sandbox.normalized(chat) or chat for chat in stored]
    return Renderer(core, options, fits=False).render(ChatColumn(stored, own))
