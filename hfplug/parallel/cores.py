"""How many processes this one may keep busy."""

import math
import operator
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from hfplug.parallel.ray_internals import in_ray_worker

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_PROCESS_LIBRARIES = ("multiprocess", "multiprocessing")

_allowance: ContextVar[int] = ContextVar("allowance", default=sys.maxsize)


def resolve_workers(workers: int | None, default_at_most: int = sys.maxsize) -> int:
    """`workers`, else HFPLUG_WORKERS, else the usable cores; but 1 inside any pool's worker."""
    chosen = chosen_workers(workers)
    libraries = [sys.modules[name] for name in _PROCESS_LIBRARIES if name in sys.modules]
    # The workers of `num_proc`, of a torch DataLoader and of hfplug itself are all daemonic.
    is_daemon = any(library.current_process().daemon for library in libraries)
    # A worker that a frozen application spawned would run the application again.
    if is_daemon or getattr(sys, "frozen", False) or in_ray_worker():
        return 1
    if chosen is None:
        # Whoever started this process has most likely started one for each core.
        is_child = any(library.parent_process() for library in libraries)
        chosen = 1 if is_child else min(_share_of_cores(), default_at_most)
    return chosen


def chosen_workers(workers: int | None) -> int | None:
    """The number that the user asked for, if any. A bad one raises."""
    if workers is not None:
        if isinstance(workers, bool) or not hasattr(workers, "__index__") or workers < 1:
            raise ValueError(
                f"workers is {workers!r}. Pass a whole number from 1 up, or None to use every core."
            )
        return operator.index(workers)
    setting = os.environ.get("HFPLUG_WORKERS", "").strip()
    if setting and not (setting.isdecimal() and int(setting) >= 1):
        raise ValueError(
            f"HFPLUG_WORKERS is {setting!r}. "
            "Set it to a whole number from 1 up, or unset it to use every core."
        )
    return int(setting) if setting else None


def allowance() -> int:
    """The most processes that the task running in this thread may keep busy."""
    return _allowance.get()


@contextmanager
def allowing(workers: int) -> Iterator[None]:
    token = _allowance.set(min(workers, allowance()))
    try:
        yield
    finally:
        _allowance.reset(token)


def usable_cores() -> int:
    """The cores that CPU affinity and a container's quota leave to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([cores or 1, *_cgroup_quotas()]))


def _share_of_cores() -> int:
    """torchrun and `accelerate launch` say how many ranks share this machine."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, usable_cores() // max(int(ranks) if ranks.isdecimal() else 1, 1))


def _cgroup_quotas() -> Iterator[int]:
    """Each CPU quota, in whole cores, that is set on this process's cgroup or above it."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            root, names = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = PurePosixPath(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError):  # a container shows only the last of these levels
                fields = " ".join((root / folder / name).read_text() for name in names)
                quota, period = fields.split()
                if quota.isdecimal():  # no quota is "max" or "-1"
                    yield math.ceil(int(quota) / int(period))
