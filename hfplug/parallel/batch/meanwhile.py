"""Other work for the caller to do while the workers start on its next batch.

`Dataset.map` writes each batch on one core. If that write waits until the workers have the next
batch, no core is idle during it.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Chore(NamedTuple):
    run: Callable[[], None]
    seconds: float  # about how long it takes


waiting_chore: ContextVar[Chore | None] = ContextVar("waiting_chore", default=None)


def set_chore(run: Callable[[], None] | None, seconds: float = 0.0) -> None:
    """The next batch that this thread shares with workers runs it, once. None withdraws it."""
    waiting_chore.set(None if run is None else Chore(run, seconds))
