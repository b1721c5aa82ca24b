"""Render a column of chats as people store them. This is the one way for the whole product."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hfplug.arrays.flat import Texts
from hfplug.chat import cleaning, sandbox
from hfplug.chat.columns import ChatColumn, read_chats
from hfplug.chat.control_tokens import Pieces, has_markers, sanitizer
from hfplug.chat.masks import Mask, Spans
from hfplug.chat.options import Chat, ChatOptions, Variables
from hfplug.chat.plain import PlainChats
from hfplug.chat.settings import choose_template
from hfplug.core import Core
from hfplug.inputs.checks import check_size
from hfplug.spec.loading.config import named_tokens

if TYPE_CHECKING:
    from hfplug.chat.template import ChatTemplate

_PARTS_WARNING = (
    "These contents are lists of text parts, which this chat template drops or prints as Python "
    "lists, here as in transformers. Join each content's parts into one string."
)


@dataclass(frozen=True)
class Rendered:
    """A null, empty or refused chat has an empty text. Encode these with `encode_chats`."""

    texts: Texts
    nulls: Mask
    compiled: Mask  # whether a row took the fast way
    spans: Spans | None = None
    refused: dict[int, str] = field(default_factory=dict)  # by row, why it has no text
    unmasked: dict[int, str] = field(default_factory=dict)  # by row, why it has no spans
    sanitized: dict[int, Pieces] = field(default_factory=dict)

    def spans_of(self, row: int) -> list[tuple[int, int]]:
        if self.spans is None:
            return []
        own = np.arange(*self.spans.rows.searchsorted([row, row + 1]))
        starts, ends = self.spans.starts[own], self.spans.ends[own]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    def slice(self, start: int, stop: int) -> "Rendered":
        """These rows, numbered from 0."""

        def within(by_row: dict[int, Any]) -> dict[int, Any]:
            return {row - start: value for row, value in by_row.items() if start <= row < stop}

        kept = np.zeros(len(self.nulls), np.bool_)
        kept[start:stop] = True
        return Rendered(
            Texts(self.texts.data, self.texts.bounds[start : stop + 1]),
            self.nulls[kept],
            self.compiled[kept],
            self.spans and self.spans.of_rows(kept),
            within(self.refused),
            within(self.unmasked),
            within(self.sanitized),
        )


def render_chats(
    core: Core, chats: Any, options: ChatOptions, tools: Any = None, variables: Any = None
) -> Rendered:
    """`tools` and `variables` are columns beside `chats`. No single row raises an error."""
    return render_column(core, read_chats(chats, tools, variables), options)


def render_column(core: Core, column: ChatColumn, options: ChatOptions) -> Rendered:
    size = len(column.stored)
    renderer = _Renderer(core, options, size, dict(column.refused))
    usual_tools = options.variables.get("tools")
    usual = cache(partial(choose_template, core, options.chat_template, usual_tools))
    if isinstance(column.stored, PlainChats):
        renderer.render(usual(), column.stored)
        return renderer.finish(np.zeros(size, np.bool_))
    by_source: dict[str, dict[int, Chat]] = defaultdict(dict)
    for row, chat in enumerate(column.chats):
        if not chat:
            continue
        if own := column.variables.get(row):
            given = renderer.variables[row] = {**options.variables, **own}
            name = given.pop("chat_template", options.chat_template)
            source = choose_template(core, name, given.get("tools"))
        else:
            source = usual()
        by_source[source][row] = chat
    for source, chats in by_source.items():
        renderer.render(source, chats)
    nulls = np.array([chat is None for chat in column.chats], np.bool_)
    nulls[list(column.refused)] = False
    return renderer.finish(nulls)


class _Renderer:
    """The rows of a `Rendered`, while they are gathered."""

    def __init__(
        self, core: Core, options: ChatOptions, size: int, refused: dict[int, str]
    ) -> None:
        self.variables: list[Variables] = [options.variables] * size
        self._core, self._options = core, options
        self._texts = [""] * size
        self._edges: list[Any] = [()] * size
        self._compiled = np.zeros(size, np.bool_)
        self._refused = refused
        self._unmasked: dict[int, str] = {}
        self._sanitized: dict[int, Pieces] = {}

    def render(self, source: str, chats: Mapping[int, Chat]) -> None:
        sandbox.has_marks(source)  # which reports bad syntax, and a missing library
        from hfplug.chat.template import ChatTemplate  # only now, as it imports jinja2

        core, options = self._core, self._options
        template = ChatTemplate(
            source,
            options.spans,
            options.add_generation_prompt,
            options.continue_final_message,
            options.compiles,
        )
        sanitize = options.sanitize_control_tokens
        if sanitize is None:
            sanitize = core.config.get("sanitize_control_tokens")
        marker = sanitizer(core, source) if sanitize else None
        distinct = {id(given): given for given in self.variables}  # most rows share one mapping
        if marker:
            chats, distinct = marker.mark(dict(chats)), marker.mark(distinct)
        tokens = named_tokens(core.config)
        distinct = {identity: {**tokens, **given} for identity, given in distinct.items()}
        self._run(template, chats, [distinct[id(given)] for given in self.variables])
        if marker:
            for row in [row for row in chats if has_markers(self._texts[row])]:
                pieces, self._edges[row] = marker.split(self._texts[row], list(self._edges[row]))
                self._texts[row], self._sanitized[row] = "".join(pieces), pieces

    def _run(
        self, template: "ChatTemplate", chats: Mapping[int, Chat], variables: list[Variables]
    ) -> None:
        results, compiled, failures = template.render(self._core, chats, variables)
        self._compiled[compiled] = True
        for row, result in results.items():
            self._texts[row], self._edges[row] = result[0], result[1:]
        joined = {}
        for row, (text, reason) in failures.items():
            if text is not None:
                self._texts[row] = text
                self._unmasked[row] = f"the assistant's turns cannot be found: {reason}"
            elif any(map(cleaning.has_text_parts, chats[row])):  # it may take only strings
                joined[row] = cleaning.with_parts_joined(chats[row])
            else:
                self._refused[row] = f"the chat template refuses the messages: {reason}"
        if joined:
            self._run(template, joined, variables)
            for row in joined.keys() & self._refused.keys():
                if failures[row].reason not in self._refused[row]:
                    self._refused[row] += f"; or, with their text in parts: {failures[row].reason}"
        if isinstance(chats, PlainChats):
            return
        in_parts = (row for row in results for m in chats[row] if type(m.get("content")) is list)
        if (first := next(in_parts, None)) is not None and template.garbles_parts(variables[first]):
            warnings.warn(_PARTS_WARNING, stacklevel=2)

    def finish(self, nulls: Mask) -> Rendered:
        try:
            texts = Texts.from_strings(self._texts)
        except UnicodeEncodeError:
            for row, text in enumerate(self._texts):
                if text.encode(errors="ignore").decode() != text:
                    self._texts[row], self._edges[row] = "", ()
                    self._refused[row] = "the chat holds a lone surrogate, which is not Unicode"
                    self._sanitized.pop(row, None)
            texts = Texts.from_strings(self._texts)
        check_size(texts.nbytes, "these rendered chats")
        spans = Spans.of(self._edges) if self._options.spans else None
        refused, unmasked = (dict(sorted(r.items())) for r in (self._refused, self._unmasked))
        return Rendered(texts, nulls, self._compiled, spans, refused, unmasked, self._sanitized)
