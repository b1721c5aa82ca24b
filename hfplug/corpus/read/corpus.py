"""A source, resolved."""

from dataclasses import dataclass

from hfplug.corpus.read.part import Part, gather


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

    def runs(self, target_bytes: int) -> list[tuple[Part, ...]]:
        """The corpus in order, as runs of about `target_bytes`: large parts cut, small joined."""
        pieces = [piece for part in self.parts for piece in part.split(target_bytes)]
        spans = gather((piece.size for piece in pieces), target_bytes)
        return [tuple(pieces[start:stop]) for start, stop, _ in spans]
