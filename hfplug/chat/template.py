"""A chat template with its options: compiled where that is certain, and else run by Jinja."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from hfplug.chat import sandbox
from hfplug.chat.compiler import Output, Program, compile_template, is_plain
from hfplug.chat.options import Chat, ChatError, Turns, Variables
from hfplug.chat.turns import Span, TurnFinder, parts_of_turns
from hfplug.core import Core

CHATS_PER_TASK = 64

Render = Callable[[Chat, bool], Output]  # from a chat and `add_generation_prompt`
Result = tuple[Any, ...]  # the text, and then the start and end of each span


class Failure(NamedTuple):
    text: str | None  # if it is only the spans that could not be found
    reason: str


@dataclass(frozen=True)
class ChatTemplate:
    """A turn whose message has `"train": False` gets no span, unless `spans` is "marks"."""

    source: str
    spans: Turns | None = None
    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    compiles: bool = True

    def render(
        self, core: Core, chats: Mapping[int, Chat], variables: list[Variables]
    ) -> tuple[dict[int, Result], list[int], dict[int, Failure]]:
        """The results by row, the rows that the compiled template gave, and the failures."""
        results: dict[int, Result] = {}
        compiles = self.compiles and not self.continue_final_message
        if compiles and (program := compile_template(self.source)):
            results = self._run_compiled(program, chats, variables)
        compiled, failures = list(results), {}
        rows = [row for row in chats if row not in results]
        jobs = [(chats[row], variables[row]) for row in rows]
        tasks = [jobs[at : at + CHATS_PER_TASK] for at in range(0, len(jobs), CHATS_PER_TASK)]
        done = core.scheduler.map(self._interpret_all, tasks)
        for row, result in zip(rows, chain.from_iterable(done), strict=True):
            if isinstance(result, Failure):
                failures[row] = result
            else:
                results[row] = result
        return results, compiled, failures

    def interpret(self, chat: Chat, variables: Variables) -> Result | Failure:
        """One chat's result from Jinja."""
        marked = bool(self.spans) and sandbox.has_marks(self.source)
        render = partial(_interpret, self.source, variables, self.continue_final_message, marked)
        text = None
        try:
            output = render(chat, self.add_generation_prompt)
            text = output[0]
            return _Setup(self, variables, render).result(chat, output)
        except Exception as error:  # a template is a program, and can raise anything
            reason = str(error) or type(error).__name__
            if text is not None and not isinstance(error, ChatError):
                reason = f"the template refuses the shorter chats that show them ({reason})"
            return Failure(text, reason)

    def _interpret_all(self, jobs: list[tuple[Chat, Variables]]) -> list[Result | Failure]:
        return [self.interpret(chat, variables) for chat, variables in jobs]

    def _run_compiled(
        self, program: Program, chats: Mapping[int, Chat], variables: list[Variables]
    ) -> dict[int, Result]:
        """The rows that it covers. Jinja gets the others, and says what is wrong with them."""
        stored = list(chats.values())
        distinct = {id(variables[row]): variables[row] for row in chats}  # most rows share one
        all_plain = is_plain([stored, *distinct.values()])
        setups = {
            identity: _Setup(self, given, render, program)
            for identity, given in distinct.items()
            if (render := program.bind(given))
        }
        results = {}
        for row, chat in zip(chats, sandbox.as_templates_see(stored), strict=True):
            setup = setups.get(id(variables[row]))
            if setup is None or not (all_plain or is_plain([chat, variables[row]])):
                continue
            try:
                output = setup.render(chat, self.add_generation_prompt)
                if not (program.is_checked or self._check(program, chats[row], setup, output)):
                    return {}
                results[row] = setup.result(chat, output)
            except Exception:
                continue
        return results

    def _check(self, program: Program, chat: Chat, setup: "_Setup", output: Output) -> bool:
        """Jinja renders a template's first chat too, in case transformers has changed its ways."""
        marked = sandbox.has_marks(self.source)
        right = _interpret(self.source, setup.variables, False, marked, chat, setup.prompted)
        program.is_checked = output[:2] == right[:2]
        return program.is_checked


class _Setup:
    """A template with one set of variables, and a way to render it. It finds the chosen spans."""

    def __init__(
        self,
        template: ChatTemplate,
        variables: Variables,
        render: Render,
        program: Program | None = None,
    ) -> None:
        self.variables, self.render = variables, render
        self.prompted = template.add_generation_prompt
        self._source, self._spans = template.source, template.spans
        self._has_marks = sandbox.has_marks(template.source)
        self._program = program

    def result(self, chat: Chat, output: Output) -> Result:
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
        finder = _finder(self._source, self._settings, in_parts)
        if isinstance(finder, str):
            raise ChatError(finder)
        render, prompted = self.render, self.prompted
        if self._program:
            reads_chat = self._program.prompt_reads_chat
            spans = finder.by_parts(render, chat, turns, chosen, output, prompted, reads_chat)
            if spans is not None:
                return spans
        return finder.by_prefixes(lambda *a: render(*a)[0], chat, chosen, output[0], prompted)

    @cached_property
    def _settings(self) -> "_ByRepr":
        """Tools and documents vary from row to row, and are written outside the turns."""
        return _ByRepr({k: v for k, v in self.variables.items() if k not in ("tools", "documents")})


def _not_empty(edges: list[int]) -> list[Span]:
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def _interpret(
    source: str,
    variables: Variables,
    continues: bool | str,
    marked: bool,
    chat: Chat,
    prompted: bool,
) -> Output:
    return *sandbox.render(source, variables, continues, chat, prompted, marked), []


class _ByRepr:
    """Variables as a key of a cache."""

    def __init__(self, variables: Variables) -> None:
        self.variables, self._repr = variables, repr(variables)

    def __hash__(self) -> int:
        return hash(self._repr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByRepr) and self._repr == other._repr


@lru_cache(maxsize=64)
def _finder(source: str, settings: _ByRepr, in_parts: bool) -> TurnFinder | str:
    """The finder, or why there is none."""
    variables = settings.variables

    def render(chat: Chat, prompted: bool) -> str:
        return sandbox.render(source, variables, False, chat, prompted)[0]

    def with_parts(chat: Chat, prompted: bool) -> Output:
        program = compile_template(source)
        bound = program and program.bind(variables)  # anew, as threads share the finder
        return bound(chat, prompted) if bound else (render(chat, prompted), [], [])

    try:
        return TurnFinder(render, with_parts, variables.get("eos_token"), in_parts)
    except ChatError as error:
        return str(error)
    except Exception as error:
        return f"the template refuses a plain chat of six turns ({error})"
