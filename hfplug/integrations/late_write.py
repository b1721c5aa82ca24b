"""A write that waits until the workers have the next batch, so that no core is idle during it."""

import os
import time
from collections.abc import Callable

from hfplug.parallel.batch.meanwhile import set_chore


class LateWrite:
    def __init__(self) -> None:
        self._waiting: Callable[[], None] | None = None
        self._error: Exception | None = None
        self._seconds = 0.0  # that the last one took
        self._process = os.getpid()

    def put_off(self, write: Callable[[], None]) -> None:
        """The scheduler runs it during the next large batch, or else `finish` does."""
        self._waiting = write
        set_chore(self._run, self._seconds)

    def finish(self) -> None:
        """Run the write if it still waits, and raise what it raised."""
        if self._waiting is not None:
            set_chore(None)
            self._run()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _run(self) -> None:
        """This runs inside the user's function, which must not see or catch the writer's error."""
        write, self._waiting = self._waiting, None
        if write is not None and os.getpid() == self._process:
            start = time.perf_counter()
            try:
                write()
            except Exception as error:
                self._error = error
            self._seconds = time.perf_counter() - start
