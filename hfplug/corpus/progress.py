"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], object]


def ignore(amount: int) -> None:
    """The `Advance` of work whose progress nobody shows."""


@contextmanager
def show_progress(
    label: str, total: int | None, *, quiet: bool = False, unit: str = "B"
) -> Iterator[Advance]:
    """Yield `advance(amount)`. The bar appears once the work has taken a second.

    In a log file it is redrawn only now and then. A `total` of 0 or None means unknown.
    """
    if quiet:
        yield lambda amount: None
        return
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # no thread, since workers may be forked while the bar is up

    is_screen = sys.stderr.isatty() or "ipykernel" in sys.modules
    pause = 0.1 if is_screen else 10
    with Bar(
        desc=label,
        total=total or None,
        unit=unit,
        unit_scale=True,
        leave=not is_screen,
        miniters=0,
        mininterval=pause,
        delay=max(1, pause),
    ) as bar:
        yield bar.update
