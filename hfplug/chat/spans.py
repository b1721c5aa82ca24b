"""The spans of a chat's trained turns: a template's own marks, or else the turns that are found."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any

from hfplug.chat import sandbox
from hfplug.chat.compiler import Output, Program, compile_template, is_plain
from hfplug.chat.options import Chat, ChatError, Settings, Turns, Variables
from hfplug.chat.turns import Span, TurnFinder, parts_of_turns

Result = tuple[Any, ...]  # the text, and then the start and end of each span


class SpanFinder:
    """For a template with one set of variables. `program` is given if `render` is its work."""

    def __init__(
        self,
        source: str,
        spans: Turns | None,
        prompted: bool,
        variables: Variables,
        render: Callable[[Chat, bool], Output],
        program: Program | None = None,
    ) -> None:
        self.variables, self.render = variables, render
        self._source, self._spans, self._prompted, self._program = source, spans, prompted, program
        self._has_marks = sandbox.has_marks(source)

    def result(self, chat: Chat, output: Output) -> Result:
        """`output` is `render(chat, prompted)`."""
        text, marks, _ = output
        if not self._spans:
            return (text,)
        if self._spans == "marks":
            return text, *marks
        turns = [turn for turn, message in enumerate(chat) if message["role"] == "assistant"]
        wanted = turns if self._spans == "all" else turns[-1:]
        chosen = [turn for turn in wanted if chat[turn].get("train") is not False]
        if self._has_marks and chosen == turns:
            return text, *marks
        if not chosen:
            return (text,)
        find = self._marks_of if self._has_marks else self._inferred
        return text, *chain.from_iterable(find(chat, turns, chosen, output))

    def _marks_of(
        self, chat: Chat, turns: list[int], chosen: list[int], output: Output
    ) -> list[Span]:
        """A turn may have several marks. It has all from its own start to that of the next turn."""
        _, edges, parts = output
        marks = _not_empty(edges)
        places = parts_of_turns(turns, parts)

        @cache
        def marks_before(index: int) -> int:
            if index in (0, len(turns)):
                return index and len(marks)
            if places:
                return bisect_left(marks, (parts[places[turns[index]]][1],))
            return len(_not_empty(self.render(chat[: turns[index]], True)[1]))

        indexes = [bisect_left(turns, turn) for turn in chosen]
        return [mark for i in indexes for mark in marks[marks_before(i) : marks_before(i + 1)]]

    def _inferred(
        self, chat: Chat, turns: list[int], chosen: list[int], output: Output
    ) -> list[Span]:
        in_parts = type(chat[turns[0]].get("content") or chat[0].get("content")) is list
        finder = _turn_finder(self._source, self._settings, in_parts)
        if isinstance(finder, str):
            raise ChatError(finder)
        render, prompted, text, spans = self.render, self._prompted, output[0], None
        if self._program:
            reads_chat = self._program.prompt_reads_chat
            spans = finder.by_parts(render, chat, turns, chosen, output, prompted, reads_chat)
        if spans is None:
            spans = finder.by_prefixes(lambda *a: render(*a)[0], chat, chosen, text, prompted)
        finder.check_starts(chat, chosen, spans, text)
        return spans

    @cached_property
    def _settings(self) -> Settings:
        return Settings(self.variables)


def _not_empty(edges: list[int]) -> list[Span]:
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


@lru_cache(maxsize=64)
def _turn_finder(source: str, variables: Settings, in_parts: bool) -> TurnFinder | str:
    """The finder, or why there is none."""

    def render(chat: Chat, prompted: bool) -> str:
        return sandbox.render(source, variables, False, chat, prompted)[0]

    def with_parts(chat: Chat, prompted: bool) -> Output:
        program = compile_template(source)
        if program and is_plain([*variables.values()]):  # bound anew, as threads share the finder
            return program.bind(variables)(chat, prompted)
        return render(chat, prompted), [], []

    try:
        return TurnFinder(render, with_parts, variables.get("eos_token"), in_parts)
    except ChatError as error:
        return str(error)
    except Exception as error:
        return f"the template refuses a plain chat of six turns ({error})"
