"""Unroll a compiled template for plain chats with one sequence of roles, which is quicker still.

The template runs once on a chat whose contents are `Symbol`s. All that it does to them is written
down as one line of Python each, and all that it learns from them as a guard:

    def unrolled(c0, c1):
        if ('</think>' in c1) is not False: return None
        v0 = c1.strip()
        return ''.join(('<user>', c0, '<assistant>', v0, '<end>')), [], []

A chat that passes the guards takes the same branches, so these lines give its text. A symbol is no
real `str`, so nothing can read it unseen: any use that is not written down ends the attempt.
"""

# A symbol's attributes start with an underscore, so that the sandbox hides them from templates.
# ruff: noqa: SLF001

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NoReturn

from hfplug.chat.options import Chat

_METHODS = (
    "strip",
    "lstrip",
    "rstrip",
    "lower",
    "upper",
    "replace",
    "split",
    "startswith",
    "endswith",
)
_MOST_CHARACTERS = 100_000  # of code


class Unrecorded(BaseException):
    """A symbol is used in a way that is not written down. It passes `except Exception`."""


class Symbol:
    """A string, or a list of strings, that depends on the contents.

    `value` is what it holds for the first chat. `terms` are the strings and symbols that it joins.
    `turns` are the messages whose words it holds, but for their reasoning.
    """

    def __init__(
        self, recorder: "Recorder", value: Any, turns: set[int], name: str = "", terms: Any = None
    ) -> None:
        self._recorder, self._value, self._turns = recorder, value, turns
        self._name, self._terms = name, terms or [self]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, and so for Jinja's tests of types."""
        return type(self._value)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        getattr(self._value, name)  # which raises AttributeError as the real value would
        if name not in _METHODS:
            raise Unrecorded

        def method(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                raise Unrecorded
            form = f"{{}}.{name}({', '.join(['{}'] * len(args))})"
            result = self._recorder.apply(form, getattr(str, name), self, *args)
            if _may_remove_words(name, args):
                result._turns = set()
            return result

        return method

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise TypeError  # as for any string or list
        if type(key) is not int or not -len(self._value) <= key < len(self._value):
            raise Unrecorded
        item = self._recorder.apply("{}[{}]", type(self._value).__getitem__, self, key)
        if type(self._value) is str:  # it is one character
            item._turns = set()
        return item

    def __add__(self, other: Any) -> Any:
        return concat([self, other])

    def __radd__(self, other: Any) -> Any:
        return concat([other, self])

    def __bool__(self) -> bool:
        return bool(self._recorder.apply("bool({})", bool, self))

    def __contains__(self, item: Any) -> Any:
        return self._recorder.apply("{} in {}", lambda item, whole: item in whole, item, self)

    def __eq__(self, other: object) -> Any:
        return self._recorder.apply("{} == {}", lambda one, other: one == other, self, other)

    def __iter__(self) -> Iterator[Any]:
        """A template may ask whether it is iterable, but may not iterate."""
        return iter(self._refuse, None)

    def _refuse(self, *args: Any) -> NoReturn:
        raise Unrecorded

    __repr__ = __hash__ = __len__ = __int__ = __float__ = _refuse  # and so `str` and `format`


class Recorder:
    """The lines for one chat. `chat` is that chat with symbols for contents."""

    def __init__(self, chat: Chat) -> None:
        self._lines = [f"def unrolled({', '.join(f'c{turn}' for turn in range(len(chat)))}):"]
        self._names: dict[str, str] = {}  # by code, so that nothing is done twice
        self.chat = [
            message | {"content": Symbol(self, message["content"], {turn}, f"c{turn}")}
            for turn, message in enumerate(chat)
        ]

    def apply(self, form: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a pure function, whose code is `form`. A truth value becomes a guard."""
        code = form.format(*map(self._code, arguments))
        try:
            value = function(*map(_value, arguments))
        except Exception:  # Jinja may catch it, though other chats do not raise it
            raise Unrecorded from None
        if type(value) is not bool:
            return Symbol(self, value, turns_in(arguments[:1]), self._assign(code))
        self._lines.append(f"if ({code}) is not {value}: return None")
        return value

    def function(self, pieces: list[Any], marks: list[Any], parts: list[Any]) -> Callable[..., Any]:
        """From what the compiled template returned, a function of a chat's contents."""
        starts, last = {0: "0"}, 0
        for stop in sorted({mark[0] for mark in marks} | {at for part in parts for at in part[1:]}):
            starts[stop], last = self._sum(starts[last], pieces[last:stop]), stop
        edges = ", ".join(f"{starts[at]}, {self._sum(starts[at], [text])}" for at, text in marks)
        ranges = ", ".join(
            f"({self._code(role)}, {starts[a]}, {starts[b]})" for role, a, b in parts
        )
        result = f"return {self._code(concat(pieces))}, [{edges}], [{ranges}]"
        source = "\n    ".join([*self._lines, result])
        if len(source) > _MOST_CHARACTERS:
            raise Unrecorded
        return _compiled(source)

    def _sum(self, start: str, pieces: list[Any]) -> str:
        """A name for `start` plus the length of the pieces."""
        terms = [term for piece in pieces for term in _terms(piece)]
        fixed = sum(len(term) for term in terms if type(term) is str)
        lengths = [f"len({term._name})" for term in terms if type(term) is Symbol]
        return self._assign(" + ".join([start, str(fixed), *lengths]))

    def _assign(self, code: str) -> str:
        if code not in self._names:
            self._names[code] = f"v{len(self._names)}"
            self._lines.append(f"{self._names[code]} = {code}")
        return self._names[code]

    def _code(self, value: Any) -> str:
        if type(value) is Symbol:
            return value._name or self._assign(f"''.join({self._code(tuple(value._terms))})")
        if type(value) is tuple:
            return f"({''.join(f'{self._code(item)}, ' for item in value)})"
        if type(value) not in (str, int, type(None)):
            raise Unrecorded
        return repr(value)


def concat(pieces: Iterable[Any]) -> Any:
    """`"".join`, for strings of which some may be symbols."""
    terms: list[Any] = []
    for kind, run in groupby((term for piece in pieces for term in _terms(piece)), type):
        alike = list(run)
        terms += alike if kind is Symbol else ["".join(alike)]
    symbol = next((term for term in terms if type(term) is Symbol), None)
    if symbol is None or len(terms) == 1:
        return terms[0] if terms else ""
    return Symbol(symbol._recorder, "".join(map(_value, terms)), turns_in(terms), terms=terms)


def turns_in(pieces: Iterable[Any]) -> set[int]:
    """The messages whose words are in these strings and symbols."""
    return {turn for piece in pieces if type(piece) is Symbol for turn in piece._turns}


def printed(value: Any) -> Any:
    """`str`, for a value that may be a symbol."""
    return value if type(value) is Symbol and isinstance(value, str) else str(value)


def _may_remove_words(method: str, args: tuple[Any, ...]) -> bool:
    """A template may keep any one item of a split. White space and reasoning are no words."""
    if method not in ("split", "replace"):
        return False
    if not args or type(args[0]) is not str:
        return True
    return "think" not in args[0] and (method == "split" or not args[0].isspace())


def _terms(text: Any) -> list[Any]:
    if type(_value(text)) is not str:
        raise Unrecorded
    return text._terms if type(text) is Symbol else [text]


def _value(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_value, value))
    return value._value if type(value) is Symbol else value


@lru_cache(maxsize=256)
def _compiled(source: str) -> Callable[..., Any]:
    names: dict[str, Any] = {"__builtins__": {"len": len, "bool": bool}}
    exec(source, names)
    return names["unrolled"]  # type: ignore[no-any-return]


# What compiled code calls in place of the real functions, while it runs on symbols
SYMBOLIC = {"printed": printed, "concat": concat, "str_join": lambda v: concat(map(printed, v))}
