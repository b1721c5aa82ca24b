"""A source of documents. A file, wherever it is stored, is one that gives plain bytes."""

import codecs
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO, Any, ClassVar
from urllib.parse import unquote

from hfplug.corpus.progress import Advance, ignore
from hfplug.corpus.read.storage.compression import Codec, codec_by_magic, codec_by_suffix
from hfplug.errors import SourceError

CHUNK_BYTES = 1 << 21
_FIRST_PEEK = 1 << 12
_DECODED_AT_ONCE = 1 << 17
_MAGIC_BYTES = 256
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(ext-|oid sha256:)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def suffixes_of(path: str) -> tuple[str, Codec | None]:
    """The suffix that names the format, and the codec that a suffix after it names."""
    *_, inner, last = ["", "", *PurePath(path.lower()).suffixes]
    codec = codec_by_suffix(last)
    return inner if codec else last, codec


@dataclass(frozen=True)
class Source:
    """A file or a Python object. The defaults are those of an object that is read once."""

    name: str  # as shown in errors, so without a URL's credentials

    is_stream: ClassVar[bool] = True

    @property
    def identity(self) -> str:
        return ""

    @property
    def is_identified(self) -> bool:
        return not self.is_stream

    @property
    def stored_bytes(self) -> int | None:
        return None

    @property
    def local_paths(self) -> tuple[str, ...]:
        """The files of this machine that it reads, however they were named."""
        return ()

    @property
    def partitions(self) -> dict[str, str | None]:
        """Columns that have one value for all rows, and that the rows need not hold."""
        return {}

    def check_unchanged(self) -> None:
        """Raise `SourceError` if it is no longer what was opened."""

    def to_send(self, part: Any) -> "Source":
        """As much of it as a worker needs to read that part."""
        return self


@dataclass(frozen=True)
class File(Source, ABC):
    path: str = field(repr=False)  # by which it is opened
    size: int = 0
    version: str = ""  # a modification time or checksum, if the store has one
    has_ranges: bool = True  # pipes and some web servers give only the whole file

    is_stream: ClassVar[bool] = False
    is_remote: ClassVar[bool] = False

    @property
    def identity(self) -> str:
        return f"{self.path}:{self.size}:{self.version}"

    @property
    def is_identified(self) -> bool:
        return bool(self.version) and not self.is_stream

    @property
    def stored_bytes(self) -> int:
        return self.size

    @property
    def key(self) -> object:
        """Equal for two names of one file."""
        return local_key(self.path)

    @property
    def local_paths(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def plain_path(self) -> str:
        """The path with forward slashes, and without a URL's query."""
        return self.path.replace(os.sep, "/")

    @property
    def suffix(self) -> str:
        return suffixes_of(self.plain_path)[0]

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that hive-style folders such as `lang=en/` give to all its rows."""
        pairs = (folder.partition("=") for folder in self.plain_path.split("/")[:-1])
        return {unquote(k): None if v == _HIVE_NULL else unquote(v) for k, sign, v in pairs if sign}

    @abstractmethod
    def open_stored(
        self, start: int = 0, stop: int | None = None, *, peek: bool = False
    ) -> AbstractContextManager[io.BufferedReader]:
        """The bytes as they are stored, for a reader that goes from `start` to `stop`.

        A `peek` may end early, and leaves a pipe's bytes to be read again.
        """

    def open_seekable(self) -> AbstractContextManager[IO[bytes]]:
        """The stored bytes, for a reader that jumps."""
        return self.open_stored()

    def changed(self) -> SourceError:
        return SourceError(
            f"{self.name} changed while it was being read. Run again when nothing writes to it."
        )

    def can_seek(self) -> bool:
        """Whether a reader can start in the middle."""
        if not self.has_ranges or suffixes_of(self.plain_path)[1]:
            return False
        with self.open_seekable() as stream:
            return self._codec(stream.read(_MAGIC_BYTES)) is None

    def _codec(self, head: bytes) -> Codec | None:
        if _LFS_POINTER.match(head):
            raise SourceError(
                f"{self.name} is a Git LFS pointer, and not the data. Fetch it with git lfs pull, "
                "or download the file itself."
            )
        return codec_by_magic(head) or suffixes_of(self.plain_path)[1]

    def chunks(
        self,
        start: int = 0,
        stop: int | None = None,
        size: int = CHUNK_BYTES,
        advance: Advance = ignore,
        *,
        peek: bool = False,
    ) -> Iterator[bytes]:
        """The decompressed bytes, `size` at a time. `advance` is told of the stored ones.

        A damaged file gives all that can be read of it, and then raises one of `READ_ERRORS`.
        """
        with self.open_stored(start, stop, peek=peek) as stored:
            codec = None if start else self._codec(stored.peek(_MAGIC_BYTES))
            read = _decoding(codec, stored) if codec else stored.read1
            at, step = start, _FIRST_PEEK if peek else size
            while True:
                pieces, left = [], step if stop is None else min(step, stop - at)
                try:
                    while left and (piece := read(left)):
                        pieces.append(piece)
                        left -= len(piece)
                except EOFError:
                    yield b"".join(pieces)
                    raise
                if not pieces:
                    return
                yield b"".join(pieces)
                advance(stored.tell() - at)
                at, step = stored.tell(), min(2 * step, size)

    def count_lines(self, stop: int) -> int:
        """The line ends before byte `stop`."""
        return sum(chunk.count(b"\n") for chunk in self.chunks(0, stop)) if stop else 0


def local_key(path: str) -> object:
    status = os.stat(path)
    # Some mounts give many files one inode number, so the size and the time must agree too.
    inode = status.st_ino or os.path.realpath(path)
    return status.st_dev, inode, status.st_size, status.st_mtime_ns


def _decoding(codec: Codec, stored: IO[bytes]) -> Callable[[int], bytes]:
    decoder: Any = codec.open(stored)

    def read(size: int) -> bytes:
        try:
            return bytes(decoder.read1(min(size, _DECODED_AT_ONCE)))
        except Exception as error:  # each codec has an error of its own
            if isinstance(error, SourceError | MemoryError) or getattr(error, "errno", None):
                raise  # the store or the machine failed, and not the file
            raise EOFError(f"{codec.name}: {error}") from None

    return read


def as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """A whole file's chunks in UTF-8, without a byte order mark."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding))
    for index, chunk in enumerate(chunks):
        yield chunk if index else chunk.removeprefix(codecs.BOM_UTF8)
