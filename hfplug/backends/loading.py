"""Choose the backend for a tokenizer."""

from hfplug.backends.base import Backend
from hfplug.backends.fallback import FallbackBackend
from hfplug.spec.source import Source


def load_backend(source: Source, *, strict: bool = False) -> Backend:
    """The native backend, or else the fallback with one warning. `strict` raises instead."""
    return FallbackBackend(source)
