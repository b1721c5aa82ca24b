"""Let a task say how far it has come, and warn, wherever it runs."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OnProgress = Callable[[int], object]
Warned = tuple[str, type[Warning]]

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


@contextmanager
def recording_warnings() -> Iterator[list[Warned]]:
    """In a worker, whose own output the user may never see. The list is filled at the end."""
    warned: list[Warned] = []
    with warnings.catch_warnings(record=True) as caught:
        yield warned
    for each in caught:
        kinds = each.category.__mro__  # the caller may lack another library's class
        kind = next(k for k in kinds if k.__module__ in ("builtins", "hfplug.errors"))
        warned.append((str(each.message), kind))


def warn_once(warned: list[Warned], told: set[Warned]) -> None:
    for warning in warned:
        if warning not in told:
            told.add(warning)
            warnings.warn(*warning, stacklevel=2)
