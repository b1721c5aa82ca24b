"""Ask a server that may fail: try again what may pass, and explain what does not."""

from collections.abc import Callable, Iterator
from http.client import responses
from typing import Any, TypeVar

import tenacity

from hfplug.corpus.read.storage.urls import redact_message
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
        cause = redact_message(str(shown)[:1000]).rstrip(".") or type(shown).__name__
    if status in (401, 403):
        return f"{cause}. Check your access, and that a signed URL has not expired."
    if _may_pass(error):
        return f"{cause}, in {ATTEMPTS} attempts. Run again when the server answers."
    return f"{cause}. Check the URL."
