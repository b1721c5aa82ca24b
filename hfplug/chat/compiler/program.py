"""A compiled template, and the data that it may be given."""

import gc
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from types import FunctionType
from typing import Any, NamedTuple

from jinja2 import nodes

from hfplug.chat import sandbox
from hfplug.chat.compiler.jinja_internals import MISSING, compile_function
from hfplug.chat.compiler.unrolling import SYMBOLIC, Recorder, Unrecorded, turns_in
from hfplug.chat.options import Chat, Variables

Part = tuple[str, int, int]  # a message's role, and the start and end of its text
# The text, the start and end of each generation block in turn, and the parts in order of their ends
Output = tuple[str, list[int], list[Part]]

_PLAIN_TYPES = frozenset([str, int, float, bool, type(None), list, tuple, dict])
_USUAL_DEPTH, _MOST_DEPTH = 12, 100
_MOST_UNROLLED = 256


class Unrolled(NamedTuple):
    """`render` gives None, or raises, for a chat that the template treats in another way."""

    render: Callable[..., Output | None]  # of a chat's contents
    drops_nothing: bool


class Program:
    """Its variables must be plain data that transformers would hand to the template unchanged."""

    def __init__(self, function: Any, tree: nodes.Template, constants: Variables) -> None:
        self._function, self._tree = function, tree
        self._constants = {**constants, "tools": None, "documents": None}
        self.is_checked = False  # whether it has given the same as Jinja for some chat
        self._unrolled: dict[str, Unrolled] = {}  # kept for later batches

    def bind(self, variables: Variables) -> Callable[[Chat, bool], Output]:
        """A function of a chat and `add_generation_prompt`, for one thread."""
        scope = self._scope(variables)
        function, resolve = self._function, scope.__getitem__

        def render(chat: Chat, add_generation_prompt: bool) -> Output:
            scope["messages"], scope["add_generation_prompt"] = chat, add_generation_prompt
            pieces, marks, parts = function(resolve)
            starts = [0, *accumulate(map(len, pieces))]
            edges: list[int] = []
            for place, text in marks:
                edges += starts[place], starts[place] + len(text)
            return "".join(pieces), edges, [(role, starts[a], starts[b]) for role, a, b in parts]

        return render

    def unroll(
        self, variables: Variables, chat: Chat, add_generation_prompt: bool, with_parts: bool
    ) -> Unrolled | None:
        """The template for chats like this one, which has only roles and strings."""
        if not self._mentioned.isdisjoint(("random", "lipsum")):
            return None
        shape = [message | {"content": None} for message in chat]
        key = repr((dict(variables), shape, add_generation_prompt, with_parts))
        with suppress(Exception):
            if (known := self._unrolled[key]).render(*(message["content"] for message in chat)):
                return known
        unrolled = self._unroll(variables, chat, add_generation_prompt, with_parts)
        if unrolled and "strftime_now" not in self._mentioned:  # or it holds today's date
            if len(self._unrolled) >= _MOST_UNROLLED:
                self._unrolled.clear()
            self._unrolled.setdefault(key, unrolled)
        return unrolled

    def _unroll(
        self, variables: Variables, chat: Chat, add_generation_prompt: bool, with_parts: bool
    ) -> Unrolled | None:
        recorder, scope = Recorder(chat), self._scope(variables)
        scope["messages"], scope["add_generation_prompt"] = recorder.chat, add_generation_prompt
        function = FunctionType(self._function.__code__, self._function.__globals__ | SYMBOLIC)
        try:
            pieces, marks, parts = function(scope.__getitem__)
            render = recorder.function(pieces, marks, parts if with_parts else [])
            return Unrolled(render, len(turns_in(pieces)) == len(chat))
        except (Unrecorded, Exception):
            return None

    @cached_property
    def prompt_reads_chat(self) -> bool:
        """Whether the generation prompt may depend on the messages or the tools."""
        varying = {"messages", "tools", "documents"}
        varying.update(name.name for name in _names([self._tree]) if name.ctx == "store")
        varying.discard("add_generation_prompt")
        return any(
            name.name in varying
            for branch in self._tree.find_all(nodes.If)
            if any(name.name == "add_generation_prompt" for name in _names([branch.test]))
            for name in _names(branch.body)
        )

    @cached_property
    def _mentioned(self) -> set[str]:
        """The names of the template's variables, functions and filters."""
        named: list[Any] = [*_names([self._tree]), *self._tree.find_all(nodes.Filter)]
        return {node.name for node in named}

    def _scope(self, variables: Variables) -> dict[str, Any]:
        return defaultdict(lambda: MISSING, self._constants, **variables)


@lru_cache(maxsize=64)
def compile_template(source: str) -> Program | None:
    """None if the template, or this release of Jinja or transformers, is not covered."""
    if (environment := sandbox.environment()) is None:
        return None
    tree = environment.parse(source)
    try:
        function = compile_function(environment, tree)
    except (SyntaxError, RecursionError, MemoryError):  # it is nested too deeply for Python
        return None
    return Program(function, tree, environment.globals) if function else None


def is_plain(values: list[Any]) -> bool:
    """Whether all is JSON's kind of data. transformers hides other objects from templates."""
    for depth in range(_MOST_DEPTH):
        if not _PLAIN_TYPES.issuperset(map(type, values)):
            return False
        if not (values := gc.get_referents(*values)):  # the next level, with no loop in Python
            return True
        if depth > _USUAL_DEPTH:  # data that holds itself must not multiply
            values = list({id(value): value for value in values}.values())
    return False


def _names(body: list[Any]) -> list[nodes.Name]:
    return list(nodes.Template(body).find_all(nodes.Name))
