"""A source, resolved."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from hfplug.corpus.read.in_memory import StreamPart
from hfplug.corpus.read.kept import Kept
from hfplug.corpus.read.part import Part, gather

_PARTS_SAMPLED = 8  # for the types of kept columns


@dataclass(frozen=True)
class Corpus:
    """Parts in reading order."""

    parts: tuple[Part, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def one_shot(self) -> bool:
        return any(part.one_shot for part in self.parts)

    @property
    def is_stream(self) -> bool:
        return self.one_shot

    @property
    def kept_types(self) -> dict[str, Any]:
        return next((part.kept.types for part in self.parts if part.kept), {})

    def map_iterables(self, function: Callable[[Iterable[Any]], Iterable[Any]]) -> "Corpus":
        return Corpus(
            tuple(
                replace(p, objects=function(p.objects)) if isinstance(p, StreamPart) else p
                for p in self.parts
            )
        )

    @property
    def local_paths(self) -> list[str]:
        return [os.path.realpath(path) for part in self.parts for path in part.local_paths]

    def runs(self, target_bytes: int) -> list[tuple[Part, ...]]:
        """The corpus in order, as runs of about `target_bytes`: large parts cut, small joined."""
        pieces = [piece for part in self.parts for piece in part.split(target_bytes)]
        spans = gather((piece.size for piece in pieces), target_bytes)
        return [tuple(pieces[start:stop]) for start, stop, _ in spans]

    def check_unchanged(self) -> None:
        """Raise `SourceError` if a file has changed since the corpus was opened."""
        for part in {part.identity: part for part in self.parts}.values():
            part.check_unchanged()

    def keeping(self, names: Iterable[str]) -> "Corpus":
        """The same corpus, whose batches carry these columns in `kept`, all in one schema."""
        kept = Kept(tuple(dict.fromkeys(names)))
        parts = tuple(replace(part, kept=kept) for part in self.parts)
        # Workers get copies, so the types are settled here. A stream settles them as it is read.
        files = [part for part in parts if not part.one_shot]
        spread = files[:: max(1, len(files) // _PARTS_SAMPLED)]
        samples = [sample for part in spread if (sample := part.sample())]
        if samples or not self.one_shot:
            kept.settle(samples)
        return Corpus(parts)

    def as_first_release(self) -> "Corpus":
        """Planning this gives the plan that release 0.1.0 made. Never store or show it."""
        return Corpus(tuple(part.as_first_release() for part in self.parts))
