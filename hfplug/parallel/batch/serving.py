"""What runs in an encoding worker."""

import os
import pickle
import socket
import sys
import warnings
from collections.abc import Callable

from hfplug.parallel.multiprocess_internals import SharedMemory


def prepare(
    pickled_source: bytes, memory: SharedMemory, slot_count: int
) -> Callable[[socket.socket], None]:
    """Load the tokenizer, and return the loop that encodes the slots named on the socket."""
    # Set before numpy is imported, which would otherwise start a thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from hfplug.backends.loading import load_backend
    from hfplug.parallel.batch.slots import DONE, SKIPPED, Slot, slots_in
    from hfplug.parallel.batch.sub_batches import work_on

    try:
        memory.reserve()
    except OSError:
        sys.exit()
    slots = slots_in(memory.buffer, slot_count)
    warnings.simplefilter("ignore")  # the caller has shown the same ones
    backend = load_backend(pickle.loads(pickled_source))

    def encode(slot: Slot) -> bool:
        try:
            return not slot.withdrawn and slot.write_rows(work_on(backend, *slot.read_request()))
        except Exception:  # the caller meets the same error when it takes the sub-batch back
            return False

    def serve(end: socket.socket) -> None:
        while number := end.recv(1):
            end.sendall(DONE if encode(slots[number[0]]) else SKIPPED)

    return serve
