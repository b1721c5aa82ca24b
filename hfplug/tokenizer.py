"""The public tokenizer."""

from pathlib import Path
from typing import Any

from hfplug.backends.loading import load_backend
from hfplug.scheduling.scheduler import Scheduler
from hfplug.spec.source import Source


class Tokenizer:
    def __init__(
        self,
        source: Source,
        config: dict[str, Any] | None = None,
        *,
        workers: int | None = None,
        strict: bool = False,
    ) -> None:
        self._source = source
        self._config = config or {}
        self._backend = load_backend(source, strict=strict)
        self._scheduler = Scheduler(source, self._backend, workers)

    @classmethod
    def from_file(cls, path: str | Path, *, workers: int | None = None) -> "Tokenizer":
        return cls(Source(Path(path).read_bytes()), workers=workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self._source, self._config)


def as_tokenizer(tok: Any) -> Tokenizer:
    """Accept a Tokenizer, a hub name, a path or a Hugging Face tokenizer."""
    return tok if isinstance(tok, Tokenizer) else Tokenizer.from_file(tok)
