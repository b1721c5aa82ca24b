"""What runs in an encoding worker."""

import os
import pickle
import socket
import sys
import warnings
from collections.abc import Callable
from typing import Any


def prepare(pickled_source: bytes, arena: Any, slot_count: int) -> Callable[[socket.socket], None]:
    """Load the tokenizer, and return the loop that encodes the slots named on the socket."""
    # Else importing numpy starts a thread for each core, which is why the imports are late.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from hfplug.backends.loading import load_backend
    from hfplug.parallel.batch.pieces import work_on
    from hfplug.parallel.batch.slots import DONE, SKIPPED, Slot, slots_in

    _claim_pages(arena)
    slots = slots_in(arena.buffer, slot_count)
    warnings.simplefilter("ignore")  # the caller has had them
    backend = load_backend(pickle.loads(pickled_source))

    def encode(slot: Slot) -> bool:
        try:
            return not slot.withdrawn and slot.write_rows(work_on(backend, *slot.read_request()))
        except Exception:  # the caller meets the same error when it takes the piece back
            return False

    def serve(end: socket.socket) -> None:
        while number := end.recv(1):
            end.sendall(DONE if encode(slots[number[0]]) else SKIPPED)

    return serve


def _claim_pages(arena: Any) -> None:
    """Give up now if shared memory is short. Later, a write to it would kill the caller."""
    if sys.platform == "linux":
        try:
            os.posix_fallocate(arena.fd, 0, arena.size)
        except OSError:
            sys.exit()
