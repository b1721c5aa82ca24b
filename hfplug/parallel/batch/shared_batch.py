"""A batch that workers have a part in, from its first hand-off until its result is asked for."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hfplug.parallel.batch.dispatcher import Dispatcher

if TYPE_CHECKING:
    from hfplug.parallel.batch.pool import Pool


class SharedBatch:
    """Made inside `pool.exclusively`. `do_alone` gives the same result without the workers."""

    def __init__(self, pool: "Pool", dispatcher: Dispatcher, do_alone: Callable[[], Any]) -> None:
        self._pool = pool
        self._dispatcher = dispatcher
        self._do_alone = do_alone
        self._owner = os.getpid()
        self._stops = pool.stops

    def result(self) -> Any:
        result = self._pool.exclusively(self._finish) if os.getpid() == self._owner else None
        return self._do_alone() if result is None else result

    def _finish(self) -> Any:
        # What stopped the workers, such as Ctrl-C, may have left this batch half joined.
        return self._dispatcher.finish() if self._pool.stops == self._stops else None
