"""Values that depend on the chat, and the record of all that is done to them."""

import operator
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NoReturn

from jinja2 import Environment, Undefined
from jinja2.nodes import EvalContext

from hfplug.chat.compiler.program import NO_GUARD, ROW, Function, Program, Step

_JOIN = "".join
_SYMBOLIC = (str, int, float, list, tuple)  # a symbol is never a flag, None or undefined


class Untraceable(BaseException):
    """A symbol is used in a way that is not recorded. No `except Exception` may swallow this."""


class Symbol:
    """`value` is what it holds for the traced chat. For other chats, only the type is the same.

    Text that was joined keeps its `parts`, and costs a step only if it is needed whole.
    """

    def __init__(self, trace: "Trace", value: Any, parts: tuple[Any, ...] = ()) -> None:
        self.trace, self.value, self.parts = trace, value, parts

    @cached_property
    def register(self) -> int:
        return self.trace.record(_JOIN, self.parts, is_packed=True)

    def __bool__(self) -> bool:
        return bool(self.trace.guard(bool, self))

    def __len__(self) -> int:
        return int(self.trace.guard(len, self))

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.value, str):  # a step for each character is slower than Jinja
            raise Untraceable
        return iter([self[index] for index in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        return apply(operator.getitem, self, key)

    def __contains__(self, item: Any) -> Any:
        return apply(operator.contains, self, item)

    def __eq__(self, other: object) -> Any:
        return apply(operator.eq, self, other)

    def __lt__(self, other: Any) -> Any:
        return apply(operator.lt, self, other)

    def __le__(self, other: Any) -> Any:
        return apply(operator.le, self, other)

    def __gt__(self, other: Any) -> Any:
        return apply(operator.gt, self, other)

    def __ge__(self, other: Any) -> Any:
        return apply(operator.ge, self, other)

    def __hash__(self) -> NoReturn:
        raise Untraceable

    def __repr__(self) -> NoReturn:  # and so `str` and `format`
        raise Untraceable


class Trace:
    """The steps and guards of one run on `chat`."""

    def __init__(self, chat: Any) -> None:
        self._steps: list[Step] = []
        self._constants: dict[int, Any] = {}
        # By what they hold, so that nothing is done twice.
        self._registers: dict[Any, int] = {None: ROW}
        self._inputs: dict[int, tuple[int, str]] = {}
        self._chat = chat
        self.row = self._symbol(0, ROW)

    def messages(self) -> list[dict[str, Any]]:
        """The chat with symbols in it. The caller vouches for each message's keys and role."""
        return [
            {
                key: value if key == "role" else self._abstract(self._input(turn, key))
                for key, value in message.items()
            }
            for turn, message in enumerate(self._chat)
        ]

    def _input(self, turn: int, key: str) -> Symbol:
        register = self._registers.setdefault((turn, key), len(self._registers))
        self._inputs[register] = turn, key
        return self._symbol(self._chat[turn][key], register)

    def _abstract(self, item: Symbol) -> Any:
        """One item of the chat: its structure is guarded, and its texts and numbers are symbols."""
        kind = self.guard(type, item)
        part = partial(self.step, operator.getitem, item)
        if kind is dict:
            return {key: self._abstract(part(key)) for key in self.guard(tuple, item)}
        if kind is list:
            return [self._abstract(part(index)) for index in range(len(item))]
        if kind in (bool, type(None)):
            return bool(item) if kind is bool else None
        if kind not in (str, int, float):
            raise Untraceable
        return item

    def step(self, function: Function, *arguments: Any) -> Symbol:
        """A result whose type the caller knows, or will guard."""
        value = function(*map(value_of, arguments))
        return self._symbol(value, self.record(function, arguments))

    def total(self, numbers: list[Any]) -> Symbol:
        return self._symbol(sum(map(value_of, numbers)), self.record(sum, numbers, is_packed=True))

    def guard(self, function: Function, *arguments: Any) -> Any:
        """A plain result, which other chats must give too."""
        value = function(*map(value_of, arguments))
        self.record(function, arguments, value)
        return value

    def apply(self, function: Function, *arguments: Any) -> Any:
        value = function(*map(value_of, arguments))
        is_flag = type(value) is bool
        if not is_flag and type(value) not in _SYMBOLIC:
            raise Untraceable
        register = self.record(function, arguments, value if is_flag else NO_GUARD)
        result = self._symbol(value, register)
        self.guard(type, result)  # of a flag too, as 1 equals True
        return value if is_flag else result

    def record(
        self,
        function: Function,
        arguments: Iterable[Any],
        expected: Any = NO_GUARD,
        is_packed: bool = False,
    ) -> int:
        registers = tuple(map(self._register_of, arguments))
        key = (function, registers, is_packed, expected is NO_GUARD)
        if key not in self._registers:
            self._steps.append(Step(len(self._registers), function, registers, is_packed, expected))
        return self._registers.setdefault(key, len(self._registers))

    def program(self, results: Iterable[Any]) -> Program:
        registers = list(map(self._register_of, results))
        return Program(self._inputs, self._steps, self._constants, registers)

    def _symbol(self, value: Any, register: int) -> Symbol:
        symbol = Symbol(self, value)
        symbol.register = register
        return symbol

    def _register_of(self, value: Any) -> int:
        if isinstance(value, Symbol):
            return value.register
        if trace_of(value):  # a container with symbols in it is built for each chat
            return self.record(_maker(value), _items(value), is_packed=True)
        key = (type(value), value) if type(value) in (str, int) else object()
        register = self._registers.setdefault(key, len(self._registers))
        self._constants[register] = value
        return register


def apply(function: Function, *arguments: Any) -> Any:
    """Call a pure function of plain data, as a step if any argument holds a symbol."""
    arguments = plain_data(arguments)
    trace = trace_of(arguments)
    return trace.apply(function, *arguments) if trace else function(*arguments)


def plain_data(value: Any) -> Any:
    """Only plain data may be an argument: other objects can hide symbols, or change later."""
    if type(value) in (list, tuple, dict, slice):
        return _maker(value)(map(plain_data, _items(value)))
    if type(value) is Undefined:
        return Undefined()  # without the message that it was looked up in
    if isinstance(value, Symbol | str | int | float | None | Environment | EvalContext):
        return value
    raise Untraceable


def join(pieces: Iterable[Any]) -> Any:
    """`"".join`, for pieces of which some may be symbols."""
    pieces = list(pieces)
    text = "".join(map(value_of, pieces))
    if not (trace := trace_of(pieces)):
        return text
    parts: list[Any] = []
    for piece in pieces:
        for part in (piece.parts or [piece]) if isinstance(piece, Symbol) else [piece]:
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] = _JOIN((parts[-1], part))
            elif isinstance(part, Symbol) or part:
                parts.append(part)
    return parts[0] if len(parts) == 1 else Symbol(trace, text, tuple(parts))


def position_after(start: Any, text: Any) -> Any:
    """`start + len(text)`, without joining the text."""
    parts = (text.parts or [text]) if isinstance(text, Symbol) else [text]
    lengths: list[Any] = [p.trace.step(len, p) if isinstance(p, Symbol) else len(p) for p in parts]
    trace = trace_of([start, *lengths])
    return trace.total([start, *lengths]) if trace else sum(lengths, start)


def trace_of(value: Any) -> Trace | None:
    """The trace of any symbol in `value`."""
    if isinstance(value, Symbol):
        return value.trace
    return next(filter(None, map(trace_of, _items(value))), None)


def value_of(value: Any) -> Any:
    """`value` as it is for the traced chat."""
    if isinstance(value, Symbol):
        return value.value
    return _maker(value)(map(value_of, _items(value))) if trace_of(value) else value


def _items(value: Any) -> Iterable[Any]:
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()


def _maker(container: Any) -> Function:
    """What makes a container like this one from its items."""
    if type(container) is dict:
        keys = tuple(container)
        return lambda items: dict(zip(keys, items, strict=True))
    return (lambda items: slice(*items)) if type(container) is slice else type(container)
