"""What the writer asks of the place where an output is kept."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, ClassVar, Self

from hfplug.corpus.write.storage.locks import Locks


@dataclass(frozen=True)
class Storage(ABC):
    """An output folder, whose files are named by their paths within it. It is sent to workers.

    A file is made in a local staging folder, and `put` under its name in one step. Only the copy
    that `working` yields can write.
    """

    scratch: Path | None = field(default=None, kw_only=True)  # holds the staging folders

    is_local: ClassVar[bool]

    @abstractmethod
    def location(self, name: str = "") -> Path | str:
        """A file's path or URL, or the folder's, without a password."""

    @abstractmethod
    def address(self) -> Path | str:
        """The same for each spelling of the folder. It is a path if the files are on this disk."""

    @abstractmethod
    def sizes(self, folder: str = "") -> dict[str, int]:
        """The size of each entry of a subfolder, if that exists. What is no file has -1."""

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A seekable stream, or `FileNotFoundError`."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> dict[str, bytes]:
        """The contents of those of these small files that exist."""

    @abstractmethod
    def on_disk(self, names: Sequence[str]) -> AbstractContextManager[Path]:
        """A local folder that holds these files under their names."""

    @abstractmethod
    def put(self, path: Path, name: str) -> None:
        """Readers see the whole file under this name, or what was there before."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """It is no error if a file is gone already."""

    @abstractmethod
    def clear(self, folder: str) -> None:
        """Remove a subfolder. Once `RUNS` is cleared, the workers of earlier runs cannot write."""

    @abstractmethod
    def working(self, owner: str) -> AbstractContextManager[Self]:
        """A copy with a new scratch folder. `owner` is the name of a lock that the caller holds."""

    @abstractmethod
    def new_locks(self) -> Locks:
        """The locks of one run."""

    def registered(self, job: str) -> Self:
        """A copy that stops writing when a run with another `job` takes the folder over."""
        return self

    def _staging_parent(self) -> Path | None:
        return self.scratch

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A new local folder. It outlasts the block, unless that fails."""
        folder = Path(tempfile.mkdtemp(prefix="hfplug-", dir=self._staging_parent()))
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def write(self, name: str, data: bytes, *, durable: bool = True) -> None:
        with self.staging() as folder:
            with (folder / "file").open("wb") as file:
                file.write(data)
                if durable and self.is_local:
                    file.flush()
                    os.fsync(file.fileno())
            self.put(folder / "file", name)
        shutil.rmtree(folder, ignore_errors=True)

    def __str__(self) -> str:
        return str(self.location())
