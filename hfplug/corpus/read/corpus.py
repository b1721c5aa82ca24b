"""A source, resolved."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from hfplug.corpus.progress import Advance, ignore
from hfplug.corpus.read.batch import Item
from hfplug.corpus.read.formats.objects import Iterated
from hfplug.corpus.read.kept import Kept
from hfplug.corpus.read.part import Format, Part, gather
from hfplug.corpus.read.selecting import Kind, Records, read_batches, select, select_from

_PARTS_SAMPLED = 8  # for the types of kept columns
_BATCHES_PEEKED = 20  # at most, past bad records and null rows


@dataclass(frozen=True)
class Corpus:
    """Parts in reading order."""

    parts: tuple[Part, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def is_stream(self) -> bool:
        return any(part.is_stream for part in self.parts)

    @property
    def local_paths(self) -> list[str]:
        return [os.path.realpath(path) for part in self.parts for path in part.local_paths]

    @property
    def kept_types(self) -> dict[str, pa.DataType]:
        """Empty for a stream that has not been read yet."""
        return next((part.kept.types for part in self.parts if part.kept), {})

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
        files = [part for part in parts if not part.is_stream]
        samples = []
        for part in files[:: max(1, len(files) // _PARTS_SAMPLED)]:
            if first := next((r for r in select(part, ignore) if isinstance(r, Records)), None):
                samples.append(first.others)
        if samples or not self.is_stream:
            kept.settle(samples)
        return Corpus(parts)

    def map_iterables(self, function: Callable[[Iterable[Any]], Iterable[Any]]) -> "Corpus":
        """The corpus that reads `function(objects)` in place of a Python iterable."""
        return Corpus(
            tuple(
                replace(part, source=replace(part.source, objects=function(part.source.objects)))
                if isinstance(part.source, Iterated)
                else part
                for part in self.parts
            )
        )

    def peek(self) -> tuple["Corpus", Kind]:
        """The corpus to go on with, and what its first documents are. Later ones may differ."""
        parts, first = list(self.parts), None
        for index, part in enumerate(self.parts):
            parts[index], first = _first_documents(part)
            if first:
                break
        return Corpus(tuple(parts)), first.kind if first else "text"


def _first_documents(part: Part) -> tuple[Part, Records | None]:
    """A stream cannot be read again, so the part that is returned holds what was looked at."""
    listeners: list[Advance] = [ignore]
    items, seen = read_batches(part, lambda amount: listeners[-1](amount)), []

    def noting() -> Iterator[Item]:
        for item in items:
            seen.append(item)
            yield item

    def read_on(part: Part, advance: Advance) -> Iterator[Item]:
        listeners.append(advance)
        return chain(seen, items)

    batches = islice(select_from(part, noting()), _BATCHES_PEEKED)
    first = next((r for r in batches if isinstance(r, Records) and not r.is_all_null), None)
    return replace(part, format=Format(read_on)) if part.is_stream else part, first
