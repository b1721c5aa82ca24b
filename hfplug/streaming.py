"""Divide a document that arrives in chunks into parts that can be encoded one by one."""

import codecs
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import IO, Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Bytes, Texts
from hfplug.backends.base import Backend

Chunk = bytes | bytearray | memoryview | str
Chunks = Iterable[Chunk] | IO[bytes]

BLOCK_BYTES = 1 << 20
MAX_STRETCH = 64 << 20
_PATIENCE = 0.02  # seconds for which the text of a slow stream may be held back


def divide_stream(
    backend: Backend,
    chunks: Chunks,
    *,
    block_bytes: int = BLOCK_BYTES,
    max_stretch: int = MAX_STRETCH,
) -> Iterator[Texts]:
    """Yield one document as single rows of about `block_bytes` or less, divided at safe cuts.

    `chunks` is a file, or UTF-8 bytes and strings broken anywhere. There is always a last row,
    which is not `unfinished`. Invalid UTF-8 is a ValueError, and so are more than `max_stretch`
    bytes with no safe cut.
    """
    held: list[bytes | memoryview] = []
    size = 0  # bytes in `held`
    searched = 0  # how many of them the last search for a cut left over
    position = 0  # bytes yielded so far
    deadline = 0.0
    for piece in _pieces(chunks, block_bytes):
        held.append(piece)
        size += len(piece)
        # A search pays for what it reads again by waiting for new text, so time stays linear.
        # Small chunks are gathered into ever larger rows, unless they come slowly.
        due = size >= min(block_bytes, position // 16) or monotonic() > deadline
        if not (due and 2 * size >= 3 * searched) and size <= max_stretch:
            continue
        data = _joined(held)
        end = _check_utf8(data, position, final=False)
        cut = _cut_near_end(backend, data[:end])
        if cut:
            yield _row(data[:cut], continued=position > 0, unfinished=True)
        elif size > max_stretch:
            raise ValueError(_no_cut_message(backend, position, max_stretch))
        held = [data[cut:].data]
        position += cut
        size = searched = size - cut
        deadline = monotonic() + _PATIENCE
    data = _joined(held)
    _check_utf8(data, position, final=True)
    yield _row(data, continued=position > 0, unfinished=False)


def _pieces(chunks: Any, block_bytes: int) -> Iterator[bytes]:
    """The stream as bytes that nobody else can change, about a block at most at a time."""
    if isinstance(chunks, Chunk):
        chunks = [chunks]
    elif hasattr(chunks, "read"):
        chunks = _reads(chunks, block_bytes)
    elif not isinstance(chunks, Iterable):
        raise TypeError(
            "a stream is an iterable of bytes or str, or a file opened with open(path, 'rb'), "
            f"not {type(chunks).__name__}"
        )
    for chunk in chunks:
        if type(chunk) is bytes and len(chunk) <= block_bytes:
            yield chunk
            continue
        if not isinstance(chunk, Chunk):
            raise TypeError(f"a stream's chunks must be bytes or str, not {type(chunk).__name__}")
        for start in range(0, len(chunk), block_bytes):
            part = chunk[start : start + block_bytes]
            # A lone surrogate is let through, for the UTF-8 check to report with its place.
            yield part.encode("utf-8", "surrogatepass") if isinstance(part, str) else bytes(part)


def _reads(file: Any, block_bytes: int) -> Iterator[Chunk]:
    while chunk := file.read(block_bytes):
        yield chunk


def _joined(pieces: list[bytes | memoryview]) -> Bytes:
    return np.frombuffer(b"".join(pieces), np.uint8)


def _row(data: Bytes, *, continued: bool, unfinished: bool) -> Texts:
    return Texts(data, np.array([0, len(data)], np.int64), continued, unfinished)


def _check_utf8(data: Bytes, position: int, *, final: bool) -> int:
    """The length of `data`, less a last character that more bytes may yet complete."""
    end = len(data)
    if not final:
        tail = data[-3:].tobytes()
        end -= len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]
    try:
        # Arrow checks without making a string.
        buffers = [None, pa.py_buffer(np.array([0, end], np.int64)), pa.py_buffer(data)]
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        try:
            str(data.data, "utf-8")
        except UnicodeDecodeError as error:
            raise ValueError(
                f"the text is not valid UTF-8 at byte {position + error.start:,} "
                f"({error.reason}); convert it to UTF-8 first"
            ) from None
    return end


def _cut_near_end(backend: Backend, data: Bytes) -> int:
    """A safe cut near the end of `data`, or 0 if it has none."""
    end = start = len(data)
    reach = 32
    while start > 0:
        start = max(0, end - reach)
        cut = backend.next_cut(data, start, end)
        if cut < end:
            return cut
        reach *= 8
    return 0


def _no_cut_message(backend: Backend, position: int, max_stretch: int) -> str:
    cause = (
        "this tokenizer cannot divide the text there without changing its ids"
        if backend.name == "native"
        else "the `tokenizers` fallback cannot divide a text"
    )
    return (
        f"no safe cut in the {max_stretch:,} bytes from byte {position:,} of the stream: {cause}. "
        "Split the text into documents, or pass a larger max_stretch to encode_stream."
    )
