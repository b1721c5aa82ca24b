"""A chat template with its options: compiled where that is certain, and else run by Jinja."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from hfplug.chat import sandbox
from hfplug.chat.compiler import Output, Program, compile_template, is_plain
from hfplug.chat.options import Chat, ChatError, Turns, Variables
from hfplug.chat.plain import PlainChats
from hfplug.chat.spans import Result, SpanFinder
from hfplug.core import Core

CHATS_PER_TASK = 64
_FEWEST_TO_UNROLL = 12  # chats, as that costs about as much as rendering so many
_MOST_UNROLLINGS = 3  # for one sequence of roles, in one batch


class Failure(NamedTuple):
    text: str | None  # if it is only the spans that could not be found
    reason: str


@dataclass
class Outcome:
    """What became of each row."""

    results: dict[int, Result] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    compiled: list[int] = field(default_factory=list)  # those that needed no Jinja
    complete: set[int] = field(default_factory=set)  # those known to have lost no message


@dataclass(frozen=True)
class ChatTemplate:
    """A turn whose message has `"train": False` gets no span, unless `spans` is "marks"."""

    source: str
    spans: Turns | None = None
    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    compiles: bool = True

    def render(self, core: Core, chats: Mapping[int, Chat], variables: list[Variables]) -> Outcome:
        outcome = Outcome()
        compiles = self.compiles and not self.continue_final_message
        if compiles and (program := compile_template(self.source)):
            outcome = self._run_compiled(program, chats, variables)
        results, outcome.compiled = outcome.results, list(outcome.results)
        rows = [row for row in chats if row not in results]
        jobs = [(chats[row], variables[row]) for row in rows]
        tasks = [jobs[at : at + CHATS_PER_TASK] for at in range(0, len(jobs), CHATS_PER_TASK)]
        done = core.scheduler.map(self._interpret_all, tasks)
        for row, result in zip(rows, chain.from_iterable(done), strict=True):
            if isinstance(result, Failure):
                outcome.failures[row] = result
            else:
                results[row] = result
        return outcome

    def interpret(self, chat: Chat, variables: Variables) -> Result | Failure:
        """One chat's result from Jinja."""
        marked = bool(self.spans) and sandbox.has_marks(self.source)
        render = partial(_interpret, self.source, variables, self.continue_final_message, marked)
        text = None
        try:
            output = render(chat, self.add_generation_prompt)
            text = output[0]
            return self._finder(variables, render).result(chat, output)
        except Exception as error:  # a template is a program, and can raise anything
            reason = str(error) or type(error).__name__
            if text is not None and not isinstance(error, ChatError):
                reason = f"the template refuses the shorter chats that show them ({reason})"
            return Failure(text, reason)

    def _interpret_all(self, jobs: list[tuple[Chat, Variables]]) -> list[Result | Failure]:
        return [self.interpret(chat, variables) for chat, variables in jobs]

    def _run_compiled(
        self, program: Program, chats: Mapping[int, Chat], variables: list[Variables]
    ) -> Outcome:
        """The rows that it covers. Jinja gets the others, and says what is wrong with them."""
        distinct = {id(given): given for given in variables}  # most rows share one mapping
        all_plain = is_plain(list(distinct.values()))
        finders = {
            identity: self._finder(given, program.bind(given), program)
            for identity, given in distinct.items()
            if (all_plain or is_plain([given])) and sandbox.passes_unchanged(given)
        }
        if not (program.is_checked or self._check(program, _renderable(chats, variables, finders))):
            return Outcome()
        outcome = Outcome()
        if len(finders) == len(distinct) == 1 and len(chats) >= _FEWEST_TO_UNROLL:
            outcome = self._run_unrolled(program, chats, *finders.values())
            chats = {row: chats[row] for row in set(chats).difference(outcome.results)}
        for row, chat, finder in _renderable(chats, variables, finders):
            with suppress(Exception):
                output = finder.render(chat, self.add_generation_prompt)
                outcome.results[row] = finder.result(chat, output)
        return outcome

    def _check(self, program: Program, jobs: Iterable[tuple[int, Chat, SpanFinder]]) -> bool:
        """Jinja renders a template's first chat too, in case transformers has changed its ways."""
        marked, prompted = sandbox.has_marks(self.source), self.add_generation_prompt
        for _, chat, finder in jobs:
            with suppress(Exception):
                found = finder.render(chat, prompted)
                right = _interpret(self.source, finder.variables, False, marked, chat, prompted)
                program.is_checked = found[:2] == right[:2]
                break
        return program.is_checked

    def _run_unrolled(
        self, program: Program, chats: Mapping[int, Chat], finder: SpanFinder
    ) -> Outcome:
        """The plain chats that share their roles with enough others."""
        has_marks = sandbox.has_marks(self.source)
        needs_parts = self.spans == "last" or (self.spans == "all" and not has_marks)
        by_row = dict(chats.items()) if needs_parts else chats
        outcome = Outcome()
        results = outcome.results
        for waiting in _plain_groups(chats):
            for _ in range(_MOST_UNROLLINGS):
                if len(waiting) < _FEWEST_TO_UNROLL:
                    break
                first, prompted = by_row[waiting[0][0]], self.add_generation_prompt
                if not (unrolled := program.unroll(finder.variables, first, prompted, needs_parts)):
                    break
                render, left = unrolled.render, []
                for row, contents in waiting:
                    try:
                        if (output := render(*contents)) is None:
                            left.append((row, contents))
                        elif needs_parts:
                            results[row] = finder.result(by_row[row], output)
                        else:
                            results[row] = (output[0], *output[1]) if self.spans else output[:1]
                    except Exception:
                        left.append((row, contents))
                if unrolled.drops_nothing:
                    outcome.complete.update(dict(waiting).keys() - dict(left).keys())
                waiting = left
        return outcome

    def _finder(
        self, variables: Variables, render: Any, program: Program | None = None
    ) -> SpanFinder:
        prompted = self.add_generation_prompt
        return SpanFinder(self.source, self.spans, prompted, variables, render, program)


def _renderable(
    chats: Mapping[int, Chat], variables: list[Variables], finders: dict[int, SpanFinder]
) -> Iterator[tuple[int, Chat, SpanFinder]]:
    """The rows that hold only plain data, with their chats as a template sees them."""
    stored = list(chats.values())
    all_plain = is_plain(stored)
    for row, chat in zip(chats, sandbox.as_templates_see(stored), strict=True):
        if (finder := finders.get(id(variables[row]))) and (all_plain or is_plain(chat)):
            yield row, chat, finder


def _plain_groups(chats: Mapping[int, Chat]) -> list[list[tuple[int, list[str]]]]:
    """For each sequence of roles, the rows and contents of the chats that hold nothing else."""
    if isinstance(chats, PlainChats):
        return [
            list(zip(rows, chats.contents(rows), strict=True)) for rows in chats.rows_by_roles()
        ]
    groups = defaultdict(list)
    for row, chat in chats.items():
        if all(len(m) == 2 and type(m.get("role")) is type(m.get("content")) is str for m in chat):
            shape = (*[m["role"] for m in chat], *chain.from_iterable(chat))  # and the keys' order
            groups[shape].append((row, [message["content"] for message in chat]))
    return list(groups.values())


def _interpret(
    source: str,
    variables: Variables,
    continues: bool | str,
    marked: bool,
    chat: Chat,
    prompted: bool,
) -> Output:
    return *sandbox.render(source, variables, continues, chat, prompted, marked), []
