"""Carry a `tokenizers.Tokenizer` through a pickle or a deep copy with no change to its ids.

Its own pickle rounds Unigram's scores, which changes T5's ids, and renumbers added tokens.
"""

from typing import Any

from hfplug.spec.source import Source


class ExactBackend:
    def __init__(self, backend: Any) -> None:
        self.backend = backend

    def __getstate__(self) -> tuple[Any, ...]:
        backend = self.backend
        sampling = {name: getattr(backend.model, name, None) for name in ("alpha", "nbest_size")}
        return Source.from_live(backend), backend.truncation, backend.padding, sampling

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, truncation, padding, sampling = state
        backend = source.reference()
        if truncation:
            backend.enable_truncation(**truncation)
        if padding:
            backend.enable_padding(**padding)
        for name, value in sampling.items():
            if value is not None:
                setattr(backend.model, name, value)
        self.backend = backend
