"""A compiled template, and the data that it may be given."""

import gc
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any

from jinja2 import nodes

from hfplug.chat import sandbox
from hfplug.chat.compiler.jinja_internals import MISSING, compile_function
from hfplug.chat.options import Chat, Variables

Part = tuple[dict[str, Any], int, int]  # a message, and the start and end of its text
# The text, the start and end of each generation block in turn, and the parts in order of their ends
Output = tuple[str, list[int], list[Part]]

_PLAIN_TYPES = frozenset([str, int, float, bool, type(None), list, tuple, dict])
_USUAL_DEPTH, _MOST_DEPTH = 12, 100


class Program:
    def __init__(self, function: Any, tree: nodes.Template, constants: Variables) -> None:
        self._function = function
        self._constants = {**constants, "tools": None, "documents": None}
        self.prompt_reads_chat = _prompt_reads_chat(tree)
        self.is_checked = False  # whether it has given the same as Jinja for some chat

    def bind(self, variables: Variables) -> Callable[[Chat, bool], Output] | None:
        """A function of a chat and `add_generation_prompt`, for one thread.

        It is None unless transformers would hand these plain variables to the template unchanged.
        """
        if not sandbox.passes_unchanged(variables):
            return None
        scope = defaultdict(lambda: MISSING, self._constants)
        scope.update(variables)
        function, resolve = self._function, scope.__getitem__

        def render(chat: Chat, add_generation_prompt: bool) -> Output:
            scope["messages"], scope["add_generation_prompt"] = chat, add_generation_prompt
            pieces, marks, parts = function(resolve)
            starts = [0, *accumulate(map(len, pieces))]
            edges: list[int] = []
            for piece, length in marks:
                edges += starts[piece], starts[piece] + length
            parts = [(m, starts[first], starts[stop]) for m, first, stop in parts]
            return "".join(pieces), edges, parts

        return render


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
    return function and Program(function, tree, environment.globals)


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


def _prompt_reads_chat(tree: nodes.Template) -> bool:
    """Whether the generation prompt may depend on the messages or the tools."""
    varying = {"messages", "tools", "documents"}
    varying.update(name.name for name in tree.find_all(nodes.Name) if name.ctx == "store")
    varying.discard("add_generation_prompt")
    return any(
        name.name in varying
        for branch in tree.find_all(nodes.If)
        if any(n.name == "add_generation_prompt" for n in _names([branch.test]))
        for name in _names(branch.body)
    )


def _names(body: list[Any]) -> list[nodes.Name]:
    return list(nodes.Template(body).find_all(nodes.Name))
