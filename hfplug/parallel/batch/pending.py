"""A result that workers may still be computing while the caller does other work."""

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")
Next = TypeVar("Next")


class Pending(Generic[Value]):
    """`finish` waits for the workers and returns the value. It runs at the first `result()`.

    `nbytes` is the size of the text, by which a caller can limit how much it leaves pending.
    """

    _value: Value

    def __init__(self, finish: Callable[[], Value] | None, nbytes: int = 0) -> None:
        self._finish = finish
        self.nbytes = nbytes

    @classmethod
    def of(cls, value: Value) -> "Pending[Value]":
        """A result that is already there."""
        ready = cls(None)
        ready._value = value  # noqa: SLF001
        return ready

    @property
    def done(self) -> bool:
        return self._finish is None

    def result(self) -> Value:
        if (finish := self._finish) is not None:
            self._value = finish()
            self._finish = None
        return self._value

    def then(self, step: Callable[[Value], Next]) -> "Pending[Next]":
        """Apply `step` to the result: now if it is there, and else when it is asked for."""
        if self.done:
            return Pending.of(step(self._value))
        return Pending(lambda: step(self.result()), self.nbytes)
