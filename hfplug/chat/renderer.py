"""From a column of clean chats to their texts, each by its own template and variables."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from hfplug.arrays.flat import Int64s, Texts
from hfplug.chat import sandbox
from hfplug.chat.columns import ChatColumn
from hfplug.chat.control_tokens import Pieces, Sanitizer, has_markers, sanitizer
from hfplug.chat.dropped import DroppedCheck, dropped_tools
from hfplug.chat.forms import TemplateForms
from hfplug.chat.masks import Mask, Spans
from hfplug.chat.options import Chat, ChatError, ChatOptions, Settings, Variables
from hfplug.chat.plain import PlainChats
from hfplug.chat.settings import choose_template
from hfplug.core import Core
from hfplug.inputs.checks import check_size
from hfplug.spec.loading.config import named_tokens

SURROGATE = "it holds a lone surrogate, which is not Unicode"


@dataclass(frozen=True)
class Rendered:
    """A null, empty or refused chat has an empty text. Encode these with `encode_chats`.

    With `prompts`, what follows a row's prompt is trained. If the row has spans, it is only as much
    of that as they cover.
    """

    texts: Texts
    nulls: Mask
    compiled: Mask  # whether a row took the fast way
    spans: Spans | None = None
    refused: dict[int, str] = field(default_factory=dict)  # by row, why it has no text
    unmasked: dict[int, str] = field(default_factory=dict)  # by row, why it has no spans
    sanitized: dict[int, Pieces] = field(default_factory=dict)
    prompts: "Rendered | None" = None
    is_plain_text: bool = False  # no template wrote these, so they still need special tokens
    origins: Int64s | None = None  # the input row of each row, if turns were split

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
            self.prompts and self.prompts.slice(start, stop),
            self.is_plain_text,
            None if self.origins is None else self.origins[kept],
        )


class Renderer:
    """Renders one column. Without `fits`, messages are neither converted nor checked for loss."""

    def __init__(self, core: Core, options: ChatOptions, fits: bool = True) -> None:
        self._core, self._options, self._fits = core, options, fits
        self._unmasked: dict[int, str] = {}
        self._sanitized: dict[int, Pieces] = {}

    def render(self, column: ChatColumn) -> Rendered:
        size = len(column.stored)
        self._texts = [""] * size
        self._edges: list[Any] = [()] * size
        self._compiled = np.zeros(size, np.bool_)
        self._refused = dict(column.refused)
        tokens = named_tokens(self._core.config)
        self._variables: list[Variables] = [{**tokens, **self._options.variables}] * size
        for source, chats in self._by_template(column).items():
            sandbox.has_marks(source)  # which reports bad syntax, and a missing library
            chats = self._fitted(source, chats) if self._fits else chats
            complete = self._run(source, chats)
            if self._fits and not self._options.allow_dropped:
                self._refuse_dropped(source, chats, set(chats) - complete, column)
        return self._finish(column)

    def _by_template(self, column: ChatColumn) -> Mapping[str, Mapping[int, Chat]]:
        """The chats of each template. It also gives the rows their own variables."""
        core, options = self._core, self._options
        tools = options.variables.get("tools")
        usual = cache(partial(choose_template, core, options.chat_template, tools))
        if isinstance(column.stored, PlainChats):
            return {usual(): column.stored}
        by_source: dict[str, dict[int, Chat]] = defaultdict(dict)
        known: dict[int, tuple[str, Variables]] = {}  # rows may share one mapping
        for row, chat in enumerate(column.stored):
            if not chat:
                continue
            if not (own := column.variables.get(row)):
                by_source[usual()][row] = chat
                continue
            if id(own) not in known:
                given = {**self._variables[row], **own}
                name = given.pop("chat_template", options.chat_template)
                known[id(own)] = choose_template(core, name, given.get("tools")), given
            source, self._variables[row] = known[id(own)]
            by_source[source][row] = chat
        return by_source

    def _fitted(self, source: str, chats: Mapping[int, Chat]) -> Mapping[int, Chat]:
        forms = _forms(source, Settings(self._variables[next(iter(chats))]))
        if isinstance(chats, PlainChats) and not any(map(forms.needs_parts, chats.roles())):
            return chats
        fitted = {}
        for row, chat in chats.items():
            try:
                fitted[row] = forms.fit(chat, self._options.allow_dropped)
            except ChatError as error:
                self._refused[row] = str(error)
        return fitted

    def _run(self, source: str, chats: Mapping[int, Chat]) -> set[int]:
        """Returns the rows that are known to have lost no message."""
        from hfplug.chat.template import ChatTemplate  # only now, as it imports jinja2

        core, options, variables = self._core, self._options, self._variables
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
        if marker := sanitizer(core, source) if sanitize else None:
            chats, variables = marker.mark(dict(chats)), self._marked_variables(marker)
        outcome = template.render(core, chats, variables)
        self._compiled[outcome.compiled] = True
        for row, result in outcome.results.items():
            self._texts[row], self._edges[row] = result[0], result[1:]
        for row, (text, reason) in outcome.failures.items():
            if text is None:
                self._refused[row] = f"the chat template refuses the messages: {reason}"
            else:
                self._texts[row] = text
                self._unmasked[row] = f"the assistant's turns cannot be found: {reason}"
        if marker:
            for row in [row for row in chats if has_markers(self._texts[row])]:
                pieces, self._edges[row] = marker.split(self._texts[row], list(self._edges[row]))
                self._texts[row], self._sanitized[row] = "".join(pieces), pieces
        return outcome.complete

    def _marked_variables(self, marker: Sanitizer) -> list[Variables]:
        """The tokenizer's named tokens are the template's to write, so they get no markers."""
        tokens = named_tokens(self._core.config)
        marked = {
            identity: {k: v if v is tokens.get(k) else marker.mark(v) for k, v in given.items()}
            for identity, given in {id(given): given for given in self._variables}.items()
        }
        return [marked[id(given)] for given in self._variables]

    def _refuse_dropped(
        self, source: str, chats: Mapping[int, Chat], rows: set[int], column: ChatColumn
    ) -> None:
        checks: dict[int, DroppedCheck] = {}
        if len(rows) > len(chats) // 4:
            chats = dict(chats.items())  # plain chats are quicker to build all at once
        for row in sorted(rows.difference(self._refused)):
            given = self._variables[row]
            if id(given) not in checks:
                case = bool(given.get("tools")), self._options.add_generation_prompt
                checks[id(given)] = _dropped_check(source, Settings(given), *case)
            if reason := checks[id(given)].reason(chats[row], given, self._texts[row]):
                self._refuse(row, reason)
        for row, own in column.variables.items():
            tools = own.get("tools") if row in chats and row not in self._refused else None
            if tools and (reason := dropped_tools(source, tools, chats[row], self._texts[row])):
                self._refuse(row, reason)

    def _refuse(self, row: int, reason: str) -> None:
        self._texts[row], self._edges[row], self._refused[row] = "", (), reason
        self._sanitized.pop(row, None)
        self._unmasked.pop(row, None)

    def _finish(self, column: ChatColumn) -> Rendered:
        texts, broken = unicode_texts(self._texts)
        for row in broken:
            self._refuse(row, SURROGATE)
        nulls = np.zeros(len(texts), np.bool_)
        if isinstance(column.stored, list):
            nulls[:] = [chat is None for chat in column.stored]
            nulls[list(column.refused)] = False
        spans = Spans.of(self._edges) if self._options.spans else None
        refused, unmasked = (dict(sorted(r.items())) for r in (self._refused, self._unmasked))
        rendered = Rendered(texts, nulls, self._compiled, spans, refused, unmasked, self._sanitized)
        return replace(rendered, origins=column.origins)


def unicode_texts(strings: list[str]) -> tuple[Texts, list[int]]:
    """The texts, and the rows that are left empty as they are not Unicode."""
    broken: set[int] = set()
    try:
        texts = Texts.from_strings(strings)
    except UnicodeEncodeError:
        broken = {at for at, s in enumerate(strings) if s.encode(errors="ignore").decode() != s}
        texts = Texts.from_strings("" if at in broken else s for at, s in enumerate(strings))
    check_size(texts.nbytes, "these rendered chats")
    return texts, sorted(broken)


_forms = lru_cache(maxsize=32)(TemplateForms)


@lru_cache(maxsize=32)
def _dropped_check(
    source: str, settings: Settings, has_tools: bool, add_generation_prompt: bool
) -> DroppedCheck:
    return DroppedCheck(source, _forms(source, settings), add_generation_prompt)
