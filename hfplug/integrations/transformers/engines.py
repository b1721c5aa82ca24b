"""The engine for a live backend as it stands at one moment."""

from typing import Any

from hfplug.core import Core
from hfplug.errors import UnsupportedError
from hfplug.integrations.transformers.watch import Watch
from hfplug.spec.source import Source


class Engines:
    """Holds while `watch` finds the backend unchanged."""

    def __init__(self, backend: Any, workers: int | None) -> None:
        self.watch = Watch(backend)
        self._backend = backend
        self._workers = workers
        self._built: dict[bool, Core | str] = {}  # an engine, or why there is none

    def get(self, split_special_tokens: bool) -> Core:
        built = self._built.get(split_special_tokens)
        if built is None:
            try:
                built = self._build(split_special_tokens)
            except UnsupportedError as error:
                built = str(error)
            built = self._built.setdefault(split_special_tokens, built)
        if isinstance(built, str):
            raise UnsupportedError(built)
        return built

    def _build(self, split_special_tokens: bool) -> Core:
        if getattr(self._backend.model, "alpha", None):
            raise UnsupportedError("Unigram sampling (alpha)")
        # Each call applies the post-processor itself, since translation models keep changing it.
        key = b'"post_processor":'
        text = Source.from_live(self._backend).text
        text = text.replace(key + processor_state(self._backend), key + b"null", 1)
        source = Source(text, live=True, split_special_tokens=split_special_tokens)
        try:
            return Core(source, {}, self._workers, strict=True)
        except UnsupportedError as error:  # the component's name, less the advice about `strict`
            raise UnsupportedError(str(error.__context__ or error)) from None


def processor_state(backend: Any) -> bytes:
    """The post-processor's JSON."""
    processor = backend.post_processor
    return b"null" if processor is None else processor.__getstate__()
