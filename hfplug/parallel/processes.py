"""A worker process and the socket to it: started without waiting, and never left behind."""

import gc
import mmap
import os
import select
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import multiprocess

from hfplug.parallel.interrupts import interrupts_deferred
from hfplug.parallel.multiprocess_internals import start_process
from hfplug.parallel.sockets import send_all, wait_readable

_PARENT_CHECK_SECONDS = 0.2

READY = b"r"  # what a worker sends once it can take work


class Worker:
    """One process, which runs `serve(socket, *args)`.

    It ends on `stop`, when this object is collected, and when its parent dies.
    """

    def __init__(self, method: str, serve: Callable[..., None], *args: Any) -> None:
        self.ready = False
        self.socket, far_end = socket.socketpair()
        self.socket.setblocking(True)  # whatever socket.setdefaulttimeout says
        with far_end:
            process = start_process(method, _run_worker, (far_end, os.getpid(), serve, args))
        self.stop = weakref.finalize(self, _stop, process, self.socket, os.getpid())
        self.pid: int = process.pid
        self._poller = select.poll() if hasattr(select, "poll") else None
        if self._poller:
            self._poller.register(self.socket, select.POLLIN)

    def is_readable(self) -> bool:
        """Whether a message, or the worker's death, can be read at once."""
        # `wait_readable` builds a selector on each call, which costs ten times a bare poll.
        return bool(self._poller.poll(0) if self._poller else wait_readable([self], 0))

    def send_in_background(self, data: bytes) -> None:
        """A worker that is starting or busy reads only later, which nobody should wait for."""
        try:
            threading.Thread(target=_send_or_drop, args=(self.socket, data), daemon=True).start()
        except RuntimeError as error:  # threads count towards the limit on processes
            self.stop()
            raise OSError(str(error)) from error


def can_fork() -> bool:
    """Whether a forked child is safe from locks that other threads hold at the fork."""
    # tqdm's monitor only sleeps. Arrow and BLAS restart their own threads after a fork.
    threads = [t for t in threading.enumerate() if not type(t).__module__.startswith("tqdm.")]
    return sys.platform == "linux" and len(threads) == 1 and "polars" not in sys.modules


def private_bytes() -> int:
    """This process's resident memory, less what it shares or maps from files. Linux only."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * mmap.PAGESIZE


def drop_inherited_files(*kept: int) -> None:
    """In a forked worker, let go of the parent's files, sockets and locks. Linux only."""
    nothing = os.open(os.devnull, os.O_RDWR)
    # They are replaced and not closed, so that no inherited object can reach a later file.
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, nothing, *kept}:
        os.dup2(nothing, descriptor)


def _send_or_drop(end: socket.socket, data: bytes) -> None:
    with suppress(OSError):  # whoever next reads the socket learns of the death
        send_all(end, data)


def _stop(process: Any, end: socket.socket, owner: int) -> None:
    with interrupts_deferred():
        if os.getpid() == owner:
            process.kill()
            process.join()
        end.close()


def _run_worker(
    end: socket.socket, parent: int, serve: Callable[..., None], args: tuple[Any, ...]
) -> None:
    gc.freeze()  # the parent's garbage is the parent's to finalize
    gc.enable()  # the parent may have paused it
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    # A fork inherits the program's handlers, such as one that saves a checkpoint on SIGTERM.
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    end.setblocking(True)
    with suppress(EOFError, ConnectionError):
        serve(end, *args)


def _exit_with_parent(pid: int) -> None:
    if sys.platform == "win32":
        multiprocess.parent_process().join()
    # The pid is watched, and not the parent's pipe, which a forked copy of the parent keeps open.
    while sys.platform != "win32" and os.getppid() == pid:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(0)
