"""Send to workers, receive from them, and wait for them."""

import os
import pickle
import selectors
import socket
import time
from typing import Any

_SLEEP_STEP_SECONDS = 0.001
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def wait_readable(workers: list[Any], seconds: float = 0.25) -> list[Any]:
    """Those of `workers` that have sent a message or died, as soon as any has.

    The default is short because on Windows Ctrl-C does not end the wait.
    """
    with selectors.DefaultSelector() as selector:
        for worker in set(workers):
            selector.register(worker.socket, selectors.EVENT_READ, worker)
        return [key.data for key, _ in selector.select(seconds)]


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
