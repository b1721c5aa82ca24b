"""A write that waits until the workers have the next batch, so that no core is idle during it."""

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from hfplug.parallel.batch.meanwhile import set_chore


class LateWrite:
    def __init__(self) -> None:
        self._waiting: Callable[[], None] | None = None
        self._error: BaseException | None = None
        self._seconds = 0.0  # that the last one took

    def put_off(self, write: Callable[[], None]) -> None:
        """The scheduler runs it during the next large batch, or else `finish` does."""
        self._waiting = write
        set_chore(partial(self._run_early, _this_thread()), self._seconds)

    def finish(self) -> None:
        """Run the write if it still waits, and raise what it raised."""
        error, self._error = self._error, None
        if error is not None and error is not sys.exception():  # else it is on its way out
            raise error
        if self._waiting is not None:
            set_chore(None)
            self._run()

    def _run_early(self, owner: tuple[int, int]) -> None:
        """This runs inside the user's function, which must not be able to hide a lost write."""
        if _this_thread() != owner:  # a fork, or `asyncio.to_thread`, has copied the chore
            return
        try:
            self._run()
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):  # Ctrl-C does not wait
                raise

    def _run(self) -> None:
        write, self._waiting = self._waiting, None
        if write is not None:
            start = time.perf_counter()
            write()
            self._seconds = time.perf_counter() - start


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()
