"""A worker process and the socket to it: started without waiting, and never left behind."""

import os
import select
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

import multiprocess
from multiprocess import connection

_PARENT_CHECK_SECONDS = 0.5
_SLEEP_STEP_SECONDS = 0.001
_READY = b"\x01"
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)

# Called in the worker with its setup and arguments. It returns the loop that serves the socket.
Prepare = Callable[..., Callable[[socket.socket], None]]


class Worker:
    """One process. It ends on `stop`, when this object is collected, and when its parent dies."""

    def __init__(self, method: str, prepare: Prepare, setup: bytes, *args: Any) -> None:
        self.ready = False
        self.socket, far_end = socket.socketpair()
        self.socket.setblocking(True)  # whatever socket.setdefaulttimeout says
        process = multiprocess.get_context(method).Process(
            target=_run_worker,
            args=(far_end, os.getpid(), prepare, setup if method == "fork" else len(setup), args),
            name="hfplug-worker",
            daemon=True,
        )
        with far_end, _starting(method):
            process.start()
            # Left on this list, it would be terminated when any forked copy of us exits.
            multiprocess.process._children.discard(process)
            self.stop = weakref.finalize(self, _stop, process, self.socket, os.getpid())
        self.pid: int = process.pid
        self._poller = select.poll() if hasattr(select, "poll") else None
        if self._poller:
            self._poller.register(self.socket, select.POLLIN)
        if method != "fork":
            self._send_in_background(setup)

    def fileno(self) -> int:
        return self.socket.fileno()

    def has_news(self) -> bool:
        """Whether a message, or the worker's death, can be read at once."""
        # `connection.wait` builds a selector on each call, which costs ten times a bare poll.
        return bool(self._poller.poll(0) if self._poller else wait_for_news([self], 0))

    def receive_ready(self) -> None:
        """Read the first message, which says that the worker is prepared."""
        receive_exactly(self.socket, len(_READY))
        self.ready = True

    def _send_in_background(self, setup: bytes) -> None:
        """A spawned worker reads only once it is up, which nobody should wait for."""
        try:
            threading.Thread(target=_send_setup, args=(self.socket, setup), daemon=True).start()
        except RuntimeError as error:  # threads count towards the limit on processes
            self.stop()
            raise OSError(str(error)) from error


def wait_for_news(workers: list[Any], seconds: float | None) -> list[Any]:
    """Those of `workers` that have news, as soon as any has."""
    by_socket = {worker.socket: worker for worker in workers}
    return [by_socket[end] for end in connection.wait(list(by_socket), seconds)]


def watch_for_news(workers: list[Any], deadline: float) -> bool:
    """Whether any has news by `deadline`, which may be nearer than the OS can time a sleep."""
    while not any(worker.has_news() for worker in workers):
        seconds = deadline - time.perf_counter()
        if seconds <= 0:
            return False
        if seconds > _SLEEP_STEP_SECONDS:
            wait_for_news(workers, seconds - _SLEEP_STEP_SECONDS)
        elif hasattr(os, "sched_yield"):
            os.sched_yield()  # the worker may be waiting for this very core
    return True


def send_all(end: socket.socket, data: Any) -> None:
    """A dead peer raises ConnectionError, even in a program that lets SIGPIPE end it."""
    end.sendall(data, _NO_SIGPIPE)


def receive_exactly(end: socket.socket, size: int) -> bytes:
    data = end.recv(size, socket.MSG_WAITALL)
    while len(data) < size:  # a signal can cut the wait short
        if not (more := end.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data


def can_fork() -> bool:
    """Whether a forked child is safe from locks that other threads hold at the fork."""
    # tqdm's monitor only sleeps. Arrow and BLAS restart their own threads after a fork.
    threads = [t for t in threading.enumerate() if not type(t).__module__.startswith("tqdm.")]
    return sys.platform == "linux" and len(threads) == 1 and "polars" not in sys.modules


_start_lock = threading.Lock()


def _renew_start_lock() -> None:
    global _start_lock
    _start_lock = threading.Lock()


def _disown_resource_tracker() -> None:
    """On Python 3.12, `multiprocess` would wait at exit for the parent's tracker, and complain."""
    if module := sys.modules.get("multiprocess.resource_tracker"):
        module._resource_tracker._pid = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_start_lock)
    os.register_at_fork(after_in_child=_disown_resource_tracker)


@contextmanager
def _starting(method: str) -> Iterator[None]:
    """Keep the user's script and Ctrl-C from the new process, and leave no setting changed."""
    with _start_lock, _interrupts_held(method):
        main = sys.modules["__main__"]
        spec = getattr(main, "__spec__", None)
        start_method = multiprocess.get_start_method(allow_none=True)
        # A spawned process runs the main module again, unless that is a package's __main__.py.
        main.__spec__ = ModuleSpec("__main__", None)
        try:
            yield
        finally:
            main.__spec__ = spec
            multiprocess.set_start_method(start_method, force=True)


@contextmanager
def _interrupts_held(method: str) -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot break into its imports with a traceback."""
    if sys.platform == "win32":
        yield
        return
    if method == "spawn":
        from multiprocess import resource_tracker

        resource_tracker.ensure_running()  # its own start lifts the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _send_setup(end: socket.socket, setup: bytes) -> None:
    with suppress(OSError):  # whoever next reads the socket learns of the death
        send_all(end, setup)


def _stop(process: Any, end: socket.socket, owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.join()
    end.close()


def _run_worker(
    end: socket.socket, parent: int, prepare: Prepare, setup: bytes | int, args: tuple[Any, ...]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    end.setblocking(True)
    with suppress(EOFError, ConnectionError):
        serve = prepare(receive_exactly(end, setup) if isinstance(setup, int) else setup, *args)
        end.sendall(_READY)
        serve(end)


def _exit_with_parent(pid: int) -> None:
    parent = multiprocess.parent_process()
    # A forked copy of the parent keeps the parent's pipe open, so the pid is watched too.
    while parent.is_alive() and (sys.platform == "win32" or os.getppid() == pid):
        parent.join(_PARENT_CHECK_SECONDS)
    os._exit(0)
