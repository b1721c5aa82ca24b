"""What runs in a worker of the pool."""

import os
import socket
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hfplug.parallel.batch import policy
from hfplug.parallel.multiprocess_internals import SharedMemory
from hfplug.parallel.processes import READY
from hfplug.parallel.sockets import receive_byte, receive_pickle

if TYPE_CHECKING:
    from hfplug.backends.base import Backend
    from hfplug.parallel.batch.slots import Slots

# The caller sends a slot's number, or else this byte and a pickled tokenizer.
LOAD = b"\xff"
# The answers for a slot. After SKIPPED, the caller does that work itself.
DONE = b"d"
SKIPPED = b"s"


def serve(end: socket.socket, memory: SharedMemory, slot_count: int) -> None:
    # Set before numpy is imported, which would otherwise start a thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from hfplug.backends.loading import load_backend
    from hfplug.backends.native import NativeBackend
    from hfplug.parallel.batch.slots import Slots

    slots = Slots(memory, slot_count)
    warnings.simplefilter("ignore")  # the caller shows the same ones
    backends: dict[str, Backend] = {}
    for message in _messages(end, slots):
        if message == LOAD:
            source, kept = receive_pickle(end)
            backends = {digest: backends[digest] for digest in kept}
            backend = backends[source.digest] = load_backend(source)
            if isinstance(backend, NativeBackend):
                backend.reserve_cache(policy.WORKER_CACHE)
            del source  # megabytes of JSON
            end.sendall(READY)
        else:
            end.sendall(DONE if _run(backends, slots, message[0]) else SKIPPED)


def _messages(end: socket.socket, slots: "Slots") -> Iterator[bytes]:
    patience: float | None = policy.IDLE_SECONDS
    while True:
        end.settimeout(patience)
        try:
            message = receive_byte(end)
        except TimeoutError:
            patience = None if slots.release_if_unused() else patience
            continue
        end.settimeout(None)
        patience = policy.IDLE_SECONDS
        yield message


def _run(backends: dict[str, "Backend"], slots: "Slots", slot: int) -> bool:
    if not slots.is_wanted(slot):
        return False
    try:
        digest, operation, items = slots.read(slot, borrow=True)
        return slots.write_result(
            slot, operation.run(backends[digest], items, slots.room_for_ids(slot))
        )
    except Exception:  # the caller meets the same error when it does the work
        return False
