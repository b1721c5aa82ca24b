"""Files that are checksummed as they are written, and read back in blocks."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

BLOCK = 1 << 20
_FLUSH_EVERY = 4 << 20


@dataclass(frozen=True)
class Checksum:
    """A file's size and its XXH3-128, as `xxh128sum` prints it."""

    bytes: int
    xxh128: str

    def matches(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.bytes:
            return False
        return _digest_of(path).hexdigest() == self.xxh128

    def matches_bytes(self, data: Any) -> bool:
        return xxhash.xxh3_128_hexdigest(data) == self.xxh128


def _digest_of(path: Path) -> xxhash.xxh3_128:
    digest = xxhash.xxh3_128()
    for block in read_blocks(path):
        digest.update(block)
    return digest


def read_blocks(path: Path, start: int = 0, size: int | None = None) -> Iterator[bytes]:
    """`size` bytes from `start`, or the rest of the file."""
    left = path.stat().st_size - start if size is None else size
    with path.open("rb") as file:
        file.seek(start)
        while block := file.read(min(BLOCK, left)):
            left -= len(block)
            yield block


class OutputFile:
    closed = False  # pyarrow asks

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.size = 0
        self._durable = durable
        self._flushed = 0
        self._digest = xxhash.xxh3_128()
        self._file = path.open("wb")

    def write(self, data: bytes | NDArray[Any]) -> None:
        view = data.data if isinstance(data, np.ndarray) else memoryview(data)
        self._digest.update(view)
        self.size += self._file.write(view)
        is_due = self._durable and self.size - self._flushed >= _FLUSH_EVERY
        if is_due and hasattr(os, "posix_fadvise"):
            # The disk starts now, beside the encoder, so that `finish` has little to wait for.
            start = max(0, self._flushed - 4 * _FLUSH_EVERY)
            os.posix_fadvise(self._file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
            self._flushed = self.size

    def replace_start(self, header: bytes) -> None:
        """For a header that is known only at the end. Nothing may be written after it."""
        self._file.seek(0)
        self._file.write(header)
        self._file.flush()
        self._digest = _digest_of(Path(self._file.name))

    def finish(self) -> Checksum:
        """Put the file on the disk, so that a power cut cannot leave a part under its name."""
        self._file.flush()
        if self._durable:
            os.fsync(self._file.fileno())
        return Checksum(self.size, self._digest.hexdigest())

    def close(self) -> None:
        self._file.close()
