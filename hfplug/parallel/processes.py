"""A worker process and the socket to it: started without waiting, and never left behind."""

import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import multiprocess
from multiprocess import connection

from hfplug.parallel.multiprocess_internals import started

_PARENT_CHECK_SECONDS = 0.5
_SLEEP_STEP_SECONDS = 0.001
_READY = b"\x01"  # a worker's first message
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)

# Called in the worker with its setup and arguments. It returns the loop that serves the socket.
Prepare = Callable[..., Callable[[socket.socket], None]]


class Worker:
    """One process. It ends on `stop`, when this object is collected, and when its parent dies."""

    def __init__(self, method: str, prepare: Prepare, setup: bytes, *args: Any) -> None:
        self.ready = False
        self.socket, far_end = socket.socketpair()
        self.socket.setblocking(True)  # whatever socket.setdefaulttimeout says
        given = (far_end, os.getpid(), prepare, setup if method == "fork" else None, args)
        with far_end, started(method, _run_worker, given) as process:
            self.stop = weakref.finalize(self, _stop, process, self.socket, os.getpid())
        self.pid: int = process.pid
        self._poller = select.poll() if hasattr(select, "poll") else None
        if self._poller:
            self._poller.register(self.socket, select.POLLIN)
        if method != "fork":
            self._send_in_background(setup)

    def is_readable(self) -> bool:
        """Whether a message, or the worker's death, can be read at once."""
        # `connection.wait` builds a selector on each call, which costs ten times a bare poll.
        return bool(self._poller.poll(0) if self._poller else wait_readable([self], 0))

    def _send_in_background(self, setup: bytes) -> None:
        """A spawned worker reads only once it is up, which nobody should wait for."""
        try:
            threading.Thread(target=_send_setup, args=(self.socket, setup), daemon=True).start()
        except RuntimeError as error:  # threads count towards the limit on processes
            self.stop()
            raise OSError(str(error)) from error


def wait_readable(workers: list[Any], seconds: float | None) -> list[Any]:
    """Those of `workers` that have sent a message or died, as soon as any has."""
    by_socket = {worker.socket: worker for worker in workers}
    return [by_socket[end] for end in connection.wait(list(by_socket), seconds)]


def readable_by(workers: list[Any], deadline: float) -> bool:
    """Whether any is readable by `deadline`, which may be nearer than the OS can time a sleep."""
    while not any(worker.is_readable() for worker in workers):
        seconds = deadline - time.perf_counter()
        if seconds <= 0:
            return False
        if seconds > _SLEEP_STEP_SECONDS:
            wait_readable(workers, seconds - _SLEEP_STEP_SECONDS)
        elif hasattr(os, "sched_yield"):
            os.sched_yield()  # the worker may be waiting for this very core
    return True


def send_all(end: socket.socket, data: Any) -> None:
    """A dead peer raises ConnectionError, even in a program that lets SIGPIPE end it."""
    end.sendall(data, _NO_SIGPIPE)


def receive_byte(end: socket.socket) -> bytes:
    if not (byte := end.recv(1)):
        raise EOFError
    return byte


def receive_pickle(end: socket.socket) -> Any:
    """The next object. The two sides take turns, so there is no later message to read ahead."""
    try:
        with end.makefile("rb") as stream:
            return pickle.load(stream)
    except pickle.UnpicklingError:  # the sender died halfway
        raise EOFError from None


def can_fork() -> bool:
    """Whether a forked child is safe from locks that other threads hold at the fork."""
    # tqdm's monitor only sleeps. Arrow and BLAS restart their own threads after a fork.
    threads = [t for t in threading.enumerate() if not type(t).__module__.startswith("tqdm.")]
    return sys.platform == "linux" and len(threads) == 1 and "polars" not in sys.modules


def _send_setup(end: socket.socket, setup: bytes) -> None:
    with suppress(OSError):  # whoever next reads the socket learns of the death
        send_all(end, pickle.dumps(setup))


def _stop(process: Any, end: socket.socket, owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.join()
    end.close()


def _run_worker(
    end: socket.socket, parent: int, prepare: Prepare, setup: bytes | None, args: tuple[Any, ...]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    end.setblocking(True)
    with suppress(EOFError, ConnectionError):
        serve = prepare(setup or receive_pickle(end), *args)
        end.sendall(_READY)
        serve(end)


def _exit_with_parent(pid: int) -> None:
    parent = multiprocess.parent_process()
    # A forked copy of the parent keeps the parent's pipe open, so the pid is watched too.
    while parent.is_alive() and (sys.platform == "win32" or os.getppid() == pid):
        parent.join(_PARENT_CHECK_SECONDS)
    os._exit(0)
