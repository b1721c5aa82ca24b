"""Let a task say how far it has come, wherever it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OnProgress = Callable[[int], object]

_listener: ContextVar[OnProgress | None] = ContextVar("listener", default=None)


def report_progress(amount: int) -> None:
    """Inside a task: pass `amount` to the `on_progress` of whoever runs the tasks."""
    if listener := _listener.get():
        listener(amount)


@contextmanager
def reporting_to(listener: OnProgress | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
