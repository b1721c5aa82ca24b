"""What runs in a worker of the pool."""

import os
import socket
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hfplug.parallel.batch import policy
from hfplug.parallel.multiprocess_internals import SharedMemory
from hfplug.parallel.processes import READY, drop_inherited_files
from hfplug.parallel.sockets import receive_byte, receive_pickle

if TYPE_CHECKING:
    from hfplug.backends.base import Backend
    from hfplug.parallel.batch.slots import Slots
    from hfplug.spec.source import Source

# The caller sends a slot's number, or else this byte and a pickled tokenizer.
LOAD = b"\xff"
# The answers for a slot. After SKIPPED, the caller does that work itself.
DONE = b"d"
SKIPPED = b"s"
RETIRED = b"x"  # the last message of a forked worker that has been idle


def serve(
    end: socket.socket, memory: SharedMemory, slot_count: int, inherited: "Source | None"
) -> None:
    """A forked worker has `inherited` a tokenizer."""
    # Set before numpy is imported, which would otherwise start a thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from hfplug.parallel.batch.slots import Slots

    slots = Slots(memory, slot_count)
    warnings.simplefilter("ignore")  # the caller shows the same ones
    backends = {}
    if inherited:
        drop_inherited_files(end.fileno(), memory.descriptor)
        backends[inherited.digest] = _load(inherited)
    for message in _messages(end, slots, policy.FORKED_IDLE_SECONDS if inherited else None):
        if message == LOAD:
            source, kept = receive_pickle(end)
            backends = {digest: backends[digest] for digest in kept}
            backends[source.digest] = _load(source)
            del source  # megabytes of JSON
            end.sendall(READY)
        else:
            end.sendall(DONE if _run(backends, slots, message[0]) else SKIPPED)
    end.sendall(RETIRED)


def _load(source: "Source") -> "Backend":
    from hfplug.backends.loading import load_backend
    from hfplug.backends.native import NativeBackend

    backend = load_backend(source)
    if isinstance(backend, NativeBackend):
        backend.reserve_cache(policy.WORKER_CACHE)
    return backend


def _messages(end: socket.socket, slots: "Slots", most_idle: float | None) -> Iterator[bytes]:
    """They end once the slots have been released, and `most_idle` more seconds have passed."""
    is_released = False
    while True:
        end.settimeout(most_idle if is_released else policy.IDLE_SECONDS)
        try:
            message = receive_byte(end)
        except TimeoutError:
            if is_released:
                return
            is_released = slots.release_if_unused()
            continue
        end.settimeout(None)
        is_released = False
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
