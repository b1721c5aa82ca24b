"""What compiled templates call. Whatever has no shortcut here goes to the sandbox."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from jinja2 import Undefined
from jinja2.runtime import LoopContext, Macro

# One value serves for all. Its message is never shown, as Jinja renders a failed chat again.
UNDEFINED = Undefined()

LOOP_ATTRIBUTES = frozenset(
    ["index0", "index", "revindex0", "revindex", "first", "last", "length", "previtem", "nextitem"]
)


class Namespace:
    """Jinja's `namespace`, with its attributes where compiled code can reach them directly."""

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class Loop:
    """Jinja's `loop` over a list, for templates that read only its LOOP_ATTRIBUTES."""

    __slots__ = ("_items", "index0")
    _items: list[Any]
    index0: int

    index = property(lambda self: self.index0 + 1)
    revindex0 = property(lambda self: len(self._items) - self.index0 - 1)
    revindex = property(lambda self: len(self._items) - self.index0)
    first = property(lambda self: self.index0 == 0)
    last = property(lambda self: self.index0 + 1 == len(self._items))
    length = property(lambda self: len(self._items))
    previtem = property(lambda self: UNDEFINED if self.first else self._items[self.index0 - 1])
    nextitem = property(lambda self: UNDEFINED if self.last else self._items[self.index0 + 1])

    @staticmethod
    def over(items: Any, *others: Any) -> Iterator[tuple[Any, Any]]:
        """Takes the place of `LoopContext`."""
        if type(items) is not list:
            yield from LoopContext(items, *others)
            return
        loop = Loop()
        loop._items = items
        for loop.index0, item in enumerate(items):  # noqa: B020
            yield item, loop


class Sandbox:
    """How a template reaches a value when the shortcut in its code does not apply."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._namespace = environment.globals["namespace"]
        # No filter or global reads variables from the context, so one serves every chat.
        self.context = environment.from_string("").new_context()

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is LoopContext and name in LOOP_ATTRIBUTES:
            return getattr(owner, name)
        return self._environment.getattr(owner, name)

    def item(self, owner: Any, key: Any) -> Any:
        try:
            return owner[key]
        except (TypeError, LookupError):
            return self._environment.getitem(owner, key)

    def method(self, owner: Any, name: str) -> Callable[..., Any]:
        return partial(self.call, self.attribute(owner, name))

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is Macro:
            return function(*args, **kwargs)
        if function is self._namespace and not args and not any(k[:1] == "_" for k in kwargs):
            namespace = Namespace()
            namespace.__dict__ = kwargs
            return namespace
        return self._environment.call(self.context, function, *args, **kwargs)
