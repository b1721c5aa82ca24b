"""What the parts of all file formats share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.faults import until_damage
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.part import Part
from hfplug.corpus.read.records import Item
from hfplug.corpus.read.storage.files import File
from hfplug.corpus.read.urls import public_url


@dataclass(frozen=True, kw_only=True)
class FilePart(Part):
    file: File

    @classmethod
    def of(cls, file: File, options: ReadOptions) -> "FilePart":
        whole = cls(
            name=file.name, identity=file.identity, options=options, size=file.size, file=file
        )
        return whole.inspected()

    def inspected(self) -> "FilePart":
        """The whole file, after a format has looked into it to learn its size or to warn."""
        return self

    @abstractmethod
    def _read_file(self, advance: Advance) -> Iterator[Item]:
        """It may raise one of `READ_ERRORS` for a damaged file."""

    def _read(self, advance: Advance) -> Iterator[Item]:
        return until_damage(self.name, self._read_file(advance))

    @property
    def one_shot(self) -> bool:
        return self.file.is_pipe

    @property
    def is_identified(self) -> bool:
        return bool(self.file.version) and not self.one_shot

    @property
    def local_paths(self) -> tuple[str, ...]:
        return self.file.local_paths

    @property
    def partitions(self) -> dict[str, str | None]:
        return self.file.partitions

    def check_unchanged(self) -> None:
        self.file.check_unchanged()

    def had_identity(self, stored: str) -> bool:
        _, size, version = self.file.first_release
        address = stored.removesuffix(f":{size}:{version}")
        was_ours = self.file.is_remote and address != stored and public_url(address) == self.name
        return was_ours or stored == self.identity

    def as_first_release(self) -> Self:
        address, size, version = self.file.first_release
        measured = self.size if self.stop is not None else size
        return replace(self, identity=f"{address}:{size}:{version}", size=measured)
