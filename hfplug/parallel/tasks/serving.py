"""What runs in a worker of `run_tasks`."""

import pickle
import socket
import traceback
from collections.abc import Callable
from functools import partial

import dill

from hfplug.parallel.messages import pickled
from hfplug.parallel.processes import READY
from hfplug.parallel.sockets import receive_pickle, send_all
from hfplug.parallel.tasks.progress import recording_warnings, reporting_to

# After READY, a worker sends one of these bytes, and then the task's progress so far or a pickle.
PROGRESS = b"p"
RESULT = b"d"
PROGRESS_BYTES = 8


def serve(end: socket.socket, pickled_function: bytes | None) -> None:
    function = dill.loads(pickled_function or receive_pickle(end))
    end.sendall(READY)
    total = 0

    def report(amount: int) -> None:
        nonlocal total
        total += int(amount)
        send_all(end, PROGRESS + total.to_bytes(PROGRESS_BYTES))

    while True:
        task, total = receive_pickle(end), 0
        try:
            with reporting_to(report), recording_warnings() as warned:
                result = function(task)
            reply = pickled((result, None, warned))
            del result
        except BaseException as error:
            reply = pickled((None, _portable(error), []))
        send_all(end, RESULT)
        send_all(end, reply)
        del task, reply


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, in the nearest class that survives pickling."""
    note = "Raised in a worker process:\n" + "".join(traceback.format_tb(error.__traceback__))
    makers: list[Callable[[], object]] = [lambda: error]
    makers += [partial(kind, str(error)) for kind in type(error).__mro__]
    for make in makers:
        try:
            copy: BaseException = pickle.loads(pickle.dumps(make()))
        except Exception:
            continue
        if str(copy) == str(error):
            copy.add_note(note.rstrip())
            return copy
    return RuntimeError(repr(error))
