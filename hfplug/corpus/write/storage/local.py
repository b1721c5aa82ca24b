"""An output in a local or mounted folder."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from hfplug.corpus.names import STATE
from hfplug.corpus.write.storage.base import Storage
from hfplug.corpus.write.storage.locks import FileLocks, Locks


@dataclass(frozen=True)
class LocalFolder(Storage):
    """The scratch folder lies inside, so `put` is a rename, and fails once that folder is gone."""

    path: Path

    is_local = True

    def location(self, name: str = "") -> Path:
        return self.path / name

    def address(self) -> Path:
        return self.path

    def sizes(self, folder: str = "") -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self.path / folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # another rank's files come and go
                    name = f"{folder}/{entry.name}" if folder else entry.name
                    sizes[name] = entry.stat().st_size if entry.is_file() else -1
        return sizes

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def read(self, names: Sequence[str]) -> dict[str, bytes]:
        found = {}
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                found[name] = (self.path / name).read_bytes()
        return found

    def on_disk(self, names: Sequence[str]) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def put(self, path: Path, name: str) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(path, self.path / name)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def clear(self, folder: str) -> None:
        _discard(self.path / folder)

    @contextmanager
    def working(self, owner: str) -> Iterator[Self]:
        home = self.path / STATE / owner
        _discard(home)  # what a killed run left
        scratch = home / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        try:
            yield replace(self, scratch=scratch)
        finally:
            # Only this run's own: where locks are leases, a successor may have taken over.
            _discard(scratch)
            with suppress(OSError):
                home.rmdir()

    def new_locks(self) -> Locks:
        return FileLocks(self.path / STATE)

    def _staging_parent(self) -> Path:
        if not (self.scratch and self.scratch.is_dir()):
            raise FileNotFoundError(
                f"A worker cannot find {self.scratch}. The output folder must stay in place, "
                "and have the same path on every machine."
            )
        return self.scratch


def _discard(folder: Path) -> None:
    # A killed run's worker may still be adding files. Renaming first makes its writes fail.
    trash = folder.with_name(f"{folder.name}.trash")
    shutil.rmtree(trash, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(trash)
    shutil.rmtree(trash, ignore_errors=True)
