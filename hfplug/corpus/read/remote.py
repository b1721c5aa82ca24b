"""Read from a server that may fail: try again what may pass, and go on from the same byte."""

import io
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import responses
from typing import IO, Any, TypeVar

import tenacity

from hfplug.corpus.read.files import File
from hfplug.corpus.read.urls import without_secrets
from hfplug.errors import SourceError

ATTEMPTS = 7
FIRST_PAUSE = 0.25  # seconds; it doubles after each attempt
_LONGEST_PAUSE = 20
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_MISTAKES = (ValueError, TypeError, LookupError, ImportError, NotImplementedError)

T = TypeVar("T")


def retrying(name: str, action: Callable[[], T]) -> T:
    """The result of `action`, or a `SourceError`, which no reader takes for a bad record."""
    policy = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_pause,
        reraise=True,
    )
    try:
        return policy(action)
    except (SourceError, MemoryError):
        raise
    except Exception as error:  # each store's client has errors of its own
        raise SourceError(f"{name} cannot be read: {_explain(error)}") from None


def _causes(error: BaseException | None) -> Iterator[Any]:
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _status(error: BaseException) -> int | None:
    """The HTTP status behind an error of requests, httpx or aiohttp."""
    for cause in _causes(error):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(status := status or getattr(cause, "status", None), int) and status >= 400:
            return status
    return None


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500
    return isinstance(error, Exception) and not isinstance(error, _LASTING + _MISTAKES)


def _pause(state: Any) -> float:
    response = getattr(state.outcome.exception(), "response", None)
    asked = str(getattr(response, "headers", {}).get("Retry-After", ""))
    backoff: float = FIRST_PAUSE * 2 ** (state.attempt_number - 1)
    return min(max(backoff, int(asked) if asked.isdecimal() else 0), _LONGEST_PAUSE)


def _explain(error: BaseException) -> str:
    if status := _status(error):
        cause = f"HTTP {status} {responses.get(status, '')}".rstrip()
    elif isinstance(error, FileNotFoundError):
        cause = "there is no such file or folder"
    else:
        *_, root = _causes(error)
        shown = root if _may_pass(error) else error
        cause = without_secrets(str(shown)).rstrip(".") or type(shown).__name__
    if status in (401, 403):
        return f"{cause}. Check your access, and that a signed URL has not expired."
    if _may_pass(error):
        return f"{cause}, in {ATTEMPTS} attempts. Run again when the server answers."
    return f"{cause}. Check the URL."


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
    as_first_listed: tuple[str, int, str] = field(repr=False)

    is_remote = True

    @abstractmethod
    def _stream(self, until: int) -> RemoteStream: ...

    @property
    def identity(self) -> str:
        return f"{self.name}:{self.size}:{self.version}"

    @property
    def first_release(self) -> tuple[str, int, str]:
        return self.as_first_listed

    @property
    def plain_path(self) -> str:
        return self.path.partition("?")[0]

    @contextmanager
    def open_stored(
        self, start: int = 0, stop: int | None = None, *, glance: bool = False
    ) -> Iterator[io.BufferedReader]:
        with closing(self._stream(0 if glance else stop or self.size)) as stream:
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
