"""Other work that the caller can do while the workers are busy with its batches.

`Dataset.map` reads and writes each batch on one core. If a batch's write waits until the workers
have later ones, no core is idle meanwhile.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Chore(NamedTuple):
    run: Callable[[], None]
    seconds: float  # about how long it takes


waiting_chore: ContextVar[Chore | None] = ContextVar("waiting_chore", default=None)


def set_chore(run: Callable[[], None] | None, seconds: float = 0.0) -> None:
    """The next shared batch that this thread needs at once runs it, once. None withdraws it."""
    waiting_chore.set(None if run is None else Chore(run, seconds))
