"""A chat template with its options: compiled where that is certain, and else run by Jinja."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from hfplug.chat import sandbox
from hfplug.chat.compiler import tracing
from hfplug.chat.compiler.cache import ProgramCache
from hfplug.chat.compiler.program import Program
from hfplug.chat.compiler.symbols import Trace, Untraceable
from hfplug.chat.inference import PROBE, TurnFormat, probe_content
from hfplug.chat.options import Chat, ChatError, Turns, Variables
from hfplug.chat.probing import learn_format
from hfplug.core import Core

CHATS_PER_TASK = 64

Render = Callable[..., tuple[Any, list[Any]]]  # `sandbox.render` from its `chat` on
Result = tuple[Any, ...]  # the text, and then the start and end of each span


class Failure(NamedTuple):
    text: str | None  # if it is only the spans that could not be found
    reason: str


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    spans: Turns | None = None
    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    compiles: bool = True

    def render(
        self, core: Core, chats: Mapping[int, Chat], variables: list[Variables]
    ) -> tuple[dict[int, Result], list[int], dict[int, Failure]]:
        """The results by row, the rows that compiled programs covered, and the failures."""
        results: dict[int, Result] = {}
        if self.compiles and not self.continue_final_message:
            distinct = {id(given): given for given in variables}  # most rows share one mapping
            reprs = {identity: repr(given) for identity, given in distinct.items()}
            keys = [reprs[id(given)] for given in variables]
            results = _cache(self).run(chats, keys, lambda r: self._compile(chats[r], variables[r]))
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

    def garbles_parts(self, variables: Variables) -> bool:
        """Whether the template takes a list of text parts, but drops it or prints it as a list."""
        parts = probe_content(PROBE, in_parts=True)
        result = ChatTemplate(self.source).interpret(
            [{"role": "user", "content": parts}], variables
        )
        return (text := result[0]) is not None and (repr(parts) in text or PROBE not in text)

    def interpret(self, chat: Chat, variables: Variables) -> Result | Failure:
        """One chat's result from Jinja."""
        render = partial(sandbox.render, self.source, variables, self.continue_final_message)
        text = None
        try:
            text, marks = self._text(render, chat)
            return text, *self._edges(render, chat, variables, text, marks)
        except Exception as error:  # a template is a program, and can raise anything
            reason = str(error) or type(error).__name__
            if text is not None and not isinstance(error, ChatError):
                reason = f"the template refuses the shorter chats that show them ({reason})"
            return Failure(text, reason)

    def _interpret_all(self, jobs: list[tuple[Chat, Variables]]) -> list[Result | Failure]:
        return [self.interpret(chat, variables) for chat, variables in jobs]

    def _compile(self, chat: Chat, given: Variables) -> Program | None:
        """A program that covers `chat`, and gives for it what Jinja does."""
        trace = Trace(chat)
        try:
            variables = ast.literal_eval(repr(given))  # a copy, and only of plain data
            render = partial(tracing.render, trace, self.source, variables)
            messages = trace.messages()
            text, marks = self._text(render, messages)
            program = trace.program([text, *self._edges(render, messages, variables, text, marks)])
        except (Untraceable, Exception):  # Jinja will say what is wrong, if anything is
            return None
        _, results = program.run(1, lambda turn, key: [chat[turn][key]])
        return program if results == [self.interpret(chat, given)] else None

    def _text(self, render: Render, chat: Chat) -> tuple[Any, list[Any]]:
        marked = bool(self.spans) and sandbox.has_marks(self.source)
        return render(chat, self.add_generation_prompt, marked)

    def _edges(
        self, render: Render, chat: Chat, variables: Variables, text: Any, marks: list[Any]
    ) -> list[Any]:
        if not self.spans:
            return []
        turns = [turn for turn, message in enumerate(chat) if message["role"] == "assistant"]
        if sandbox.has_marks(self.source):
            if self.spans == "all" or len(turns) < 2:
                return marks
            earlier = len(render(chat[: turns[-2] + 1], False, True)[1])  # a turn may have several
            return marks[earlier:] or marks[-2:]
        if not turns:
            return []
        # Tools and documents vary from row to row, and are written outside the turns.
        settings = {k: v for k, v in variables.items() if k not in ("tools", "documents")}
        in_parts = isinstance(chat[turns[0]].get("content"), list)
        found = _turn_format(self.source, _ByRepr(settings), in_parts)
        if isinstance(found, str):
            raise ChatError(found)
        return found.spans(
            lambda chat, prompted: render(chat, prompted)[0],
            chat,
            turns if self.spans == "all" else turns[-1:],
            text,
            self.add_generation_prompt,
        )


class _ByRepr(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


@lru_cache(maxsize=64)
def _turn_format(source: str, variables: _ByRepr, in_parts: bool) -> TurnFormat | str:
    """The format, or why it cannot be learned."""

    def render(chat: Chat, prompted: bool) -> str:
        return sandbox.render(source, variables, False, chat, prompted)[0]

    try:
        return learn_format(render, variables.get("eos_token"), in_parts)
    except ChatError as error:
        return str(error)
    except Exception as error:
        return f"the template refuses a plain chat of four turns ({error})"


@lru_cache(maxsize=8)
def _cache(template: ChatTemplate) -> ProgramCache:
    return ProgramCache()
