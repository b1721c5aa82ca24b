"""transformers' sandbox, with every way to reach a value taught to record symbols.

Python's own operators and truth tests come to the symbol's methods. The rest comes through the
environment: attributes, items, calls, arithmetic, filters, tests and output.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial, wraps
from typing import Any

from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.filters import do_trim
from jinja2.runtime import Macro
from jinja2.visitor import NodeTransformer

from hfplug.chat import sandbox
from hfplug.chat.compiler.program import Function
from hfplug.chat.compiler.symbols import (
    Symbol,
    Trace,
    Untraceable,
    apply,
    join,
    plain_data,
    position_after,
    trace_of,
    value_of,
)
from hfplug.chat.options import Chat, Variables

_RENDERING = "the rendering"  # a variable that no template can name
_UNTRACED_NODES = (nodes.EvalContextModifier, nodes.Block, nodes.Extends, nodes.Include)
_NAMED = (nodes.Name, nodes.Filter)
_RANDOM = ("random", "lipsum")
# These only move or count the items of a container, or hand them to other filters and tests.
_MOVING_FILTERS = (
    *("length", "count", "first", "last", "list", "items", "reverse"),
    *("map", "select", "reject", "selectattr", "rejectattr"),
)
_TYPE_TESTS = (
    *("defined", "undefined", "none", "true", "false", "boolean", "callable", "escaped"),
    *("string", "mapping", "iterable", "sequence", "number", "integer", "float"),
)


def render(
    trace: Trace,
    source: str,
    variables: Variables,
    chat: Chat,
    add_generation_prompt: bool,
    marked: bool = False,
) -> tuple[Any, list[Any]]:
    """`sandbox.render` for a chat that holds symbols."""
    if (template := _template(source)) is None:
        raise Untraceable
    rendering = _Rendering(trace, marked)
    given = {"tools": None, "documents": None, **variables, _RENDERING: rendering}
    for block in template.generate(
        given, messages=sandbox.as_templates_see(chat), add_generation_prompt=add_generation_prompt
    ):
        rendering.blocks.append(block)
    return _concat(rendering.blocks), rendering.edges


class _Rendering:
    def __init__(self, trace: Trace, marked: bool) -> None:
        self.trace = trace
        self.blocks: list[Any] = []
        self.edges: list[Any] = []
        self._marked = marked
        self._measured = 0
        self._length: Any = 0

    def generation(self, caller: Callable[[], Any]) -> Any:
        """As in transformers, a block starts after the output so far, even inside a macro."""
        text = caller()
        if self._marked:
            self._length = position_after(self._length, _concat(self.blocks[self._measured :]))
            self._measured = len(self.blocks)
            self.edges += [self._length, position_after(self._length, text)]
        return text


class _Printed(str):
    """Carries a symbol through the `str` call that Jinja makes on all output."""

    symbol: Symbol

    def __str__(self) -> str:
        return self


class _Method:
    """A method of a symbol's string. It can only be called, and has no attribute to look up."""

    def __init__(self, function: Function, symbol: Symbol) -> None:
        self._function, self._symbol = function, symbol

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _apply(self._function, (self._symbol, *args), kwargs)


class _WithoutConcat(NodeTransformer):
    """`a ~ b` calls `str` with no hook, and `[a, b] | join` means the same."""

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        items = nodes.List(list(map(self.visit, node.nodes)))
        return nodes.Filter(items, "join", [], [], None, None).set_lineno(node.lineno)


@lru_cache(maxsize=64)
def _template(source: str) -> Any:
    if not sandbox.environment():
        return None
    environment = _environment()
    tree = environment.parse(source)
    if tree.find(_UNTRACED_NODES) or any(n.name in _RANDOM for n in tree.find_all(_NAMED)):
        return None
    return environment.from_string(_WithoutConcat().visit(tree).set_environment(environment))


@cache
def _environment() -> Any:
    plain = sandbox.environment()
    traced = plain.overlay(finalize=_finalize)
    traced.concat = _concat
    traced.getattr = partial(_getattr, plain)
    traced.getitem = partial(_getitem, plain)
    traced.call = partial(_call, plain)
    traced.intercepted_binops = frozenset(plain.binop_table)
    traced.binop_table = {sign: partial(_binop, f) for sign, f in plain.binop_table.items()}
    traced.filters = {
        n: _hooked(_filter, n, f) for n, f in plain.filters.items() if n not in _RANDOM
    }
    traced.tests = {name: _hooked(_test, name, test) for name, test in plain.tests.items()}
    return traced


def _hooked(hook: Function, name: str, function: Function) -> Function:
    # `wraps` keeps the mark by which a function asks Jinja for the context.
    return wraps(function)(lambda *args, **kwargs: hook(name, function, args, kwargs))


def _printed(value: Any) -> Any:
    return value if type(value_of(value)) is str else apply(str, value)


def _finalize(value: Any) -> Any:
    if not isinstance(text := _printed(value), Symbol):
        return text
    printed = _Printed()
    printed.symbol = text
    return printed


def _concat(blocks: Iterable[Any]) -> Any:
    return join(block.symbol if isinstance(block, _Printed) else block for block in blocks)


def _getattr(plain: Any, owner: Any, name: str) -> Any:
    if not isinstance(owner, Symbol):
        return plain.getattr(owner, name)
    if not hasattr(owner.value, name):  # which depends only on the type
        return plain.getattr(owner.value, name)
    if type(owner.value) is not str or name.startswith(("_", "format", "maketrans")):
        raise Untraceable
    return _Method(getattr(str, name), owner)


def _getitem(plain: Any, owner: Any, key: Any) -> Any:
    if isinstance(owner, Symbol) and isinstance(key, str):
        return _getattr(plain, owner, key)
    if isinstance(owner, Symbol) or trace_of(key):
        return apply(operator.getitem, owner, key)
    return plain.getitem(owner, key)


def _call(plain: Any, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    named = {
        key: value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")
    }
    if isinstance(function, _Method):
        return function(*args, **named)
    if isinstance(owner, Extension):
        return context[_RENDERING].generation(**named)
    if function is plain.globals["strftime_now"]:  # the date may change between two chats
        trace = context[_RENDERING].trace
        return trace.step(_call_anew, trace.row, function, *args, **named)
    stores = function is plain.globals["namespace"] or function is plain.globals["dict"]
    stores = stores or isinstance(function, Macro) or type(owner) is dict
    if stores or not trace_of(plain_data([args, named])):
        return plain.call(context, function, *args, **kwargs)
    if type(owner) is str:
        return _apply(function, args, named)
    raise Untraceable


def _call_anew(row: Any, function: Function, *args: Any) -> Any:
    return function(*args)


def _binop(function: Function, left: Any, right: Any) -> Any:
    if function is operator.add and type(left) is type(right) is list:
        return left + right
    if function is operator.add and type(value_of(left)) is type(value_of(right)) is str:
        return join([left, right])
    return apply(function, left, right)


def _filter(name: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    first = int(hasattr(function, "jinja_pass_arg"))
    value, others = args[first], args[first + 1 :]
    moves = name in _MOVING_FILTERS and not isinstance(value, Symbol)
    if name in ("default", "d") or (moves and not trace_of([others, kwargs])):
        return function(*args, **kwargs)
    is_text = isinstance(value, Symbol) and type(value.value) is str
    if function is do_trim and is_text and not kwargs:
        return value.trace.step(str.strip, value, *plain_data(others))  # all that the filter does
    if name == "join" and isinstance(value, list | Iterator) and len(others) < 2 and not kwargs:
        separator = _printed(others[0] if others else "")
        return join([piece for item in value for piece in (separator, _printed(item))][1:])
    return _apply(function, args, kwargs)


def _test(name: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in _TYPE_TESTS or (name == "sameas" and type(args[-1]) in (bool, type(None))):
        return function(*(a.value if isinstance(a, Symbol) else a for a in args), **kwargs)
    if name == "sameas":
        raise Untraceable
    return _apply(function, args, kwargs)


def _apply(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not kwargs:
        return apply(function, *args)
    return apply(partial(_call_with, function), args, kwargs)


def _call_with(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)
