"""Objects on their way through a socket. Their large buffers are copied only by the kernel."""

import io
import pickle
import socket
import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

from hfplug.arrays.flat import Texts
from hfplug.parallel.processes import send_all

_PROTOCOL = 5


class Parcel:
    """A pickled object. Packing is apart from sending, so a failure leaves the socket clean."""

    def __init__(self, content: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        head = io.BytesIO()
        _SlicePickler(head, _PROTOCOL, buffer_callback=buffers.append).dump(content)
        self._parts = (head.getvalue(), [buffer.raw() for buffer in buffers])

    def send(self, end: socket.socket) -> None:
        head, buffers = self._parts
        stream = SimpleNamespace(write=partial(send_all, end))
        pickle.dump((head, list(map(pickle.PickleBuffer, buffers))), stream, _PROTOCOL)

    @staticmethod
    def receive(end: socket.socket) -> Any:
        """The next object. The two sides take turns, so no later message is read ahead."""
        try:
            with end.makefile("rb") as stream:
                head, buffers = pickle.load(stream)
        except pickle.UnpicklingError:  # the sender died halfway
            raise EOFError from None
        return pickle.loads(head, buffers=buffers)


class _SlicePickler(pickle.Pickler):
    """Sends a slice without the rest of the buffer that it points into."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Texts):
            start, end = obj.bounds[0], obj.bounds[-1]
            return Texts, (obj.data[start:end], obj.bounds - start, obj.continued, obj.unfinished)
        arrow = sys.modules.get("pyarrow")
        if arrow and isinstance(obj, arrow.Array) and obj.get_total_buffer_size() > 2 * obj.nbytes:
            return arrow.concat_arrays([obj]).__reduce__()
        return NotImplemented
