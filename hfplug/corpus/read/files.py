"""One file, local or remote, as a stream of plain bytes."""

import codecs
import io
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO, Any, Self

import pyarrow as pa

from hfplug.corpus.read.faults import ENCODING_FIX, Fault
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import Item
from hfplug.errors import SourceError

STANDARD_INPUT = "-"
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}


@dataclass(frozen=True)
class File:
    name: str  # as shown to the user
    path: str  # absolute, or within `filesystem`
    size: int = 0
    version: str = ""  # a modification time or checksum
    filesystem: Any = None  # of fsspec, unless the file is local
    is_pipe: bool = False
    has_ranges: bool = True  # some web servers send only whole files

    @property
    def _suffixes(self) -> list[str]:
        path = self.path.partition("?")[0] if self.filesystem else self.path
        return ["", "", *PurePath(path.lower()).suffixes]

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self._suffixes[-1])

    @property
    def suffix(self) -> str:
        """The suffix that names the format."""
        return self._suffixes[-2 if self.compression else -1]

    @property
    def identity(self) -> str:
        return f"{self.name if self.filesystem else self.path}:{self.size}:{self.version}"

    @property
    def seekable(self) -> bool:
        return self.has_ranges and not (self.is_pipe or self.compression)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes."""
        with ExitStack() as stack:
            stream: Any
            try:
                if self.path == STANDARD_INPUT:
                    stream = sys.stdin.buffer
                elif self.filesystem:
                    unbuffered = {} if self.has_ranges else {"block_size": 0}
                    remote = stack.enter_context(self.filesystem.open(self.path, **unbuffered))
                    stream = remote if self.has_ranges else buffered(remote)
                else:
                    stream = stack.enter_context(open(self.path, "rb"))
            except OSError as error:
                raise SourceError(
                    f"{self.name} cannot be opened: {error.strerror or error}."
                ) from None
            if self.compression:
                # Arrow's decoders notice a cut-off archive, which zstandard's reader does not.
                decoder = pa.CompressedInputStream(stream, self.compression)
                stream = stack.enter_context(io.BufferedReader(decoder))
            yield stream

    @contextmanager
    def open_utf8(self, encoding: str) -> Iterator[IO[bytes]]:
        """The decompressed bytes, turned from `encoding` into UTF-8."""
        with self.open() as stream:
            if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
                yield stream
            else:
                source = pa.PythonFile(stream, "r")
                yield io.BufferedReader(pa.transcoding_input_stream(source, encoding, "utf-8"))

    def count_lines(self, stop: int) -> int:
        """The line ends before byte `stop`."""
        if not stop:
            return 0
        with self.open() as stream:
            sizes = (min(1 << 20, stop - at) for at in range(0, stop, 1 << 20))
            return sum(stream.read(size).count(b"\n") for size in sizes)


class _Sequential(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def buffered(stream: Any) -> io.BufferedReader:
    """Anything with `read` as a stream that can peek, and gives as much as it is asked for."""
    return io.BufferedReader(_Sequential(stream), 1 << 16)


def local_file(name: str) -> File:
    status = os.stat(name)
    is_pipe = not os.path.isfile(name)
    size = 0 if is_pipe else status.st_size
    return File(name, os.path.abspath(name), size, str(status.st_mtime_ns), is_pipe=is_pipe)


def damage(file: File, error: Exception) -> Fault:
    """The fault for an error that ends the reading of a file."""
    if isinstance(error, UnicodeError):
        cause = f"the bytes are not {getattr(error, 'encoding', 'in that encoding')}"
        return Fault(file.name, cause, ENCODING_FIX, ends_file=True)
    detail = " ".join(str(error).split()).rstrip(".")
    cause = f"the file is cut off or damaged ({detail})"
    return Fault(file.name, cause, "Copy it again, or check --input-format", ends_file=True)


READ_ERRORS = (OSError, EOFError, UnicodeError, pa.ArrowException)


@dataclass(frozen=True, kw_only=True)
class FilePart(Part):
    file: File

    @classmethod
    def of(cls, file: File, options: ReadOptions) -> Self:
        """The whole file. A format may look into it here, to learn its size."""
        return cls(
            name=file.name, identity=file.identity, options=options, size=file.size, file=file
        )

    @property
    def one_shot(self) -> bool:
        return self.file.is_pipe

    @abstractmethod
    def _read_file(self) -> Iterator[Item]: ...

    def _read(self) -> Iterator[Item]:
        try:
            yield from self._read_file()
        except READ_ERRORS as error:
            yield damage(self.file, error)
