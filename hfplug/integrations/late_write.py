"""Writes that wait until the workers have later batches, so that no core is idle during them."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from hfplug.parallel.batch import policy
from hfplug.parallel.batch.meanwhile import set_chore


class LateWrites:
    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._error: BaseException | None = None
        self._seconds = 0.0  # that the last one took

    def put_off(self, write: Callable[[], None]) -> None:
        """It runs during a later batch, or after the next few, or else in `finish`."""
        self.finish(leaving=policy.WAITING_WRITES - 1)
        self._waiting.append(write)
        set_chore(partial(self._run_early, _this_thread()), self._seconds * len(self._waiting))

    def finish(self, leaving: int = 0) -> None:
        """Run the writes that still wait, and raise what any has raised."""
        error, self._error = self._error, None
        if error is not None and error is not sys.exception():  # else it is on its way out
            raise error
        if self._waiting:
            set_chore(None)
            self._run(leaving)

    def _run_early(self, owner: tuple[int, int]) -> None:
        """This runs inside the user's function, which must not be able to hide a lost write."""
        if _this_thread() != owner:  # a fork, or `asyncio.to_thread`, has copied the chore
            return
        try:
            self._run(0)
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):  # Ctrl-C does not wait
                raise

    def _run(self, leaving: int) -> None:
        """If one fails, so does the map, and the later ones are dropped."""
        waiting, self._waiting = self._waiting, deque()
        while len(waiting) > leaving:
            start = time.perf_counter()
            waiting.popleft()()
            self._seconds = time.perf_counter() - start
        self._waiting = waiting


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()
