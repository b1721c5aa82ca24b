"""All that leans on the internals of `multiprocess`.

Where those have changed, this raises OSError, and the caller then works without new processes.
"""

import mmap
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

import multiprocess

_start_lock = threading.Lock()


class SharedMemory:
    """Memory with no name, which ends with the last process that maps it, even on `kill -9`.

    A page takes no memory until it is reserved or written.
    """

    def __init__(self, size: int) -> None:
        with _changes_as_os_errors():
            from multiprocess.heap import Arena

            if not hasattr(os, "memfd_create"):
                self._arena = Arena(size)
                return
            # Not in /dev/shm, of which a container has 64 MB and torch's loaders need much.
            descriptor = os.memfd_create("hfplug")
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, size)
            self._arena = Arena(size, descriptor)

    @property
    def buffer(self) -> Any:
        return self._arena.buffer

    @property
    def descriptor(self) -> int:
        return int(self._arena.fd)

    def reserve(self, start: int, size: int) -> None:
        """Raise OSError if there is no room for these pages, as a write to them would be fatal."""
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self.descriptor, start, size)

    def release(self, start: int) -> None:
        """Free the pages from `start` on. Elsewhere than on Linux, the system pages them out."""
        if hasattr(mmap, "MADV_REMOVE"):
            with suppress(OSError):  # not every file system can
                self.buffer.madvise(mmap.MADV_REMOVE, start, len(self.buffer) - start)


def start_process(method: str, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
    """A new daemon that never runs the user's script."""
    context = multiprocess.get_context(method)
    process = context.Process(target=target, args=args, name="hfplug-worker", daemon=True)
    with _start_lock, _changes_as_os_errors(), _interrupts_masked(method):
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
    return process


@contextmanager
def _changes_as_os_errors() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise OSError(f"hfplug does not know this version of multiprocess: {error}") from error


@contextmanager
def _interrupts_masked(method: str) -> Iterator[None]:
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
    module = sys.modules.get("multiprocess.resource_tracker")
    if tracker := getattr(module, "_resource_tracker", None):
        tracker._pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
