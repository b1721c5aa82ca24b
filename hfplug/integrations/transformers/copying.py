"""Carry a `tokenizers.Tokenizer` through a pickle or a deep copy with no change to its ids.

Its own pickle rounds Unigram's scores, which changes T5's ids, and renumbers added tokens.
"""

import json
from typing import Any

from hfplug.integrations.transformers.engines import live_source
from hfplug.spec.source import Source


class ExactBackend:
    def __init__(self, backend: Any) -> None:
        self.backend = backend

    def __getstate__(self) -> tuple[Any, ...]:
        backend = self.backend
        sampling = {name: getattr(backend.model, name, None) for name in ("alpha", "nbest_size")}
        source = live_source(backend)
        return source, _added_ids(backend), backend.truncation, backend.padding, sampling

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, added_ids, truncation, padding, sampling = state
        backend = source.reference()
        if _added_ids(backend) != added_ids:  # the model changed after they were added
            # An added token keeps the id that the model gives it while the file is read.
            numbering = {"type": "WordLevel", "vocab": added_ids, "unk_token": ""}
            text = json.dumps(json.loads(source.text) | {"model": numbering})
            model, backend = backend.model, Source(text.encode()).reference()
            backend.model = model
        if truncation:
            backend.enable_truncation(**truncation)
        if padding:
            backend.enable_padding(**padding)
        for name, value in sampling.items():
            if value is not None:
                setattr(backend.model, name, value)
        self.backend = backend


def _added_ids(backend: Any) -> dict[str, int]:
    return {token.content: id_ for id_, token in backend.get_added_tokens_decoder().items()}
