"""A file on a server, as a stream that goes on from the same byte after a failure."""

import io
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any
from urllib.parse import unquote

from hfplug.corpus.read.storage.files import File
from hfplug.corpus.read.storage.retrying import retrying
from hfplug.corpus.read.storage.urls import redact_url
from hfplug.errors import SourceError


class RemoteStream(io.RawIOBase):
    """Asks for what is read, or for all up to `until` at once if the reader will get there."""

    def __init__(self, file: Any, until: int) -> None:
        self.file = file
        self.failure: SourceError | None = None
        self._until = until
        self._position = 0
        self._body: Any = None  # the unread rest of the last answer

    @abstractmethod
    def _fetch(self, start: int, stop: int) -> Any:
        """A stream of the bytes from `start`, which may end before or after `stop`."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position: int = offset + (0, self._position, self.file.size)[whence]
        if position != self._position:
            self._drop_body()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        try:
            while (left := len(view) - filled) and not self._has_ended():
                if not (data := retrying(self.file.name, lambda: self._next(left))):
                    break
                view[filled : filled + len(data)] = data
                filled += len(data)
                self._position += len(data)
        except SourceError as error:
            self.failure = error
            raise
        return filled

    def _has_ended(self) -> bool:
        return bool(self._position >= self.file.size and (self.file.size or self.file.has_ranges))

    def _next(self, size: int) -> bytes:
        try:
            data: bytes = self._body.read1(size) if self._body else b""
            if not data and (self.file.size or not self._body):
                self._drop_body()
                stop = min(max(self._position + size, self._until), self.file.size)
                self._body = self._fetch(self._position, stop)
                if not (data := self._body.read1(size)) and self.file.size:
                    self.file.check_unchanged()
                    raise ConnectionError("the answer ended early")
            return data
        except Exception:
            self._drop_body()
            raise

    def _drop_body(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None

    def close(self) -> None:
        self._drop_body()
        super().close()


@dataclass(frozen=True, kw_only=True)
class RemoteFile(File):
    location: str = field(repr=False)  # the URL or glob by which it was found

    is_remote = True

    @abstractmethod
    def _stream(self, until: int) -> RemoteStream: ...

    @property
    def identity(self) -> str:
        return f"{redact_url(self.name)}:{self.size}:{self.version}"

    @property
    def key(self) -> object:
        return unquote(self.name), self.size, self.version

    @property
    def plain_path(self) -> str:
        return self.path.partition("?")[0]

    @contextmanager
    def open_stored(
        self, start: int = 0, stop: int | None = None, *, peek: bool = False
    ) -> Iterator[io.BufferedReader]:
        with closing(self._stream(0 if peek else stop or self.size)) as stream:
            stream.seek(start)
            yield io.BufferedReader(stream)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        stream: Any = self._stream(0)
        with closing(stream):
            try:
                yield stream
            except Exception as error:  # Arrow may report a failed read as a damaged file
                raise stream.failure or error from None
