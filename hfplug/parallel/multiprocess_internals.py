"""All that leans on the internals of `multiprocess`.

Where those have changed, this raises OSError, and the caller then works without new processes.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import multiprocess

_start_lock = threading.Lock()


class SharedMemory:
    """Memory with no name, which ends with the last process that maps it, even on `kill -9`."""

    def __init__(self, size: int) -> None:
        with _changes_as_os_errors():
            from multiprocess.heap import Arena

            self._arena = Arena(size)

    @property
    def buffer(self) -> Any:
        return self._arena.buffer

    def reserve(self) -> None:
        """Raise OSError if shared memory is short, where a write would kill the process."""
        if sys.platform == "linux":
            os.posix_fallocate(self._arena.fd, 0, self._arena.size)


@contextmanager
def started(method: str, target: Callable[..., None], args: tuple[Any, ...]) -> Iterator[Any]:
    """A new daemon that never runs the user's script. Ctrl-C waits until the block has ended."""
    context = multiprocess.get_context(method)
    process = context.Process(target=target, args=args, name="hfplug-worker", daemon=True)
    with _start_lock, _changes_as_os_errors(), _interrupts_held(method):
        children = multiprocess.process._children
        main = sys.modules["__main__"]
        spec = getattr(main, "__spec__", None)
        start_method = multiprocess.get_start_method(allow_none=True)
        # A spawned process runs the main module again, unless that is a package's __main__.py.
        main.__spec__ = ModuleSpec("__main__", None)
        try:
            process.start()
        finally:
            main.__spec__ = spec
            multiprocess.set_start_method(start_method, force=True)
        children.discard(process)  # or any forked copy of this process would end it on exit
        yield process


@contextmanager
def _changes_as_os_errors() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise OSError(f"hfplug does not know this version of multiprocess: {error}") from error


@contextmanager
def _interrupts_held(method: str) -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot break into its imports with a traceback."""
    if sys.platform == "win32":
        yield
        return
    if method == "spawn":
        from multiprocess import resource_tracker

        resource_tracker.ensure_running()  # first, because starting it lifts the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork() -> None:
    global _start_lock
    _start_lock = threading.Lock()
    # On Python 3.12 the child would wait at exit for the parent's tracker, and complain.
    if tracker := getattr(sys.modules.get("multiprocess.resource_tracker"), "_resource_tracker", 0):
        tracker._pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
