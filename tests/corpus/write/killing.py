"""Kill a run at an exact step."""

import os
import signal
from functools import partial
from itertools import count


def killed_at(step, work):
    """Do `work` in a process that dies just before its `step`-th change to a folder."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = count()

    def dying(change, *args, **kwargs):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return change(*args, **kwargs)

    for name in ("replace", "rename", "unlink"):
        setattr(os, name, partial(dying, getattr(os, name)))
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)
