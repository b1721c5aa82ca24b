"""An output in a store that fsspec opens. The store's library finds credentials, and retries."""

import errno
import glob
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self

import fsspec
from fsspec.implementations.local import LocalFileSystem

from hfplug.corpus.names import RUNS
from hfplug.corpus.read import redact_message
from hfplug.corpus.write.storage.base import Storage
from hfplug.corpus.write.storage.locks import Locks
from hfplug.errors import OutputError

# These have no folders, and show a file only when its upload has ended.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss", "oci", "hf"}
_SECRETS = re.compile(r"(?<=://)[^/:@]*:[^@]*@|[?#].*")
_READ_AHEAD = 8 << 20


@dataclass(frozen=True)
class StoreFolder(Storage):
    """A store has no locks. Runs of one job may overlap, since they write the same bytes."""

    url: str = field(repr=False)
    registration: str | None = None  # a file that must exist for this copy to write

    is_local = False

    @classmethod
    def at(cls, url: str) -> Self:
        if url.lower().startswith(("http://", "https://")):
            raise OutputError(
                "A web server cannot hold an output. Give a folder, or a store's URL."
            )
        return cls(url)

    def location(self, name: str = "") -> str:
        return f"{_SECRETS.sub('', self.url).rstrip('/')}/{name}".removesuffix("/")

    def address(self) -> Path | str:
        with self._asking() as (store, root):
            is_on_disk = isinstance(store, LocalFileSystem)
            return Path(root).resolve() if is_on_disk else str(store.unstrip_protocol(root))

    @contextmanager
    def _asking(self, name: str = "") -> Iterator[tuple[Any, str]]:
        """The store and a path in it. Each store's client has errors of its own."""
        try:
            store, root = fsspec.url_to_fs(self.url)
            store.invalidate_cache()  # other runs write too
            yield store, f"{root.rstrip('/')}/{name}".removesuffix("/")
        except (FileNotFoundError, ImportError, MemoryError):
            raise
        except Exception as error:
            raise self._failure(name, error) from None

    def _failure(self, name: str, error: Exception) -> OSError:
        cause = redact_message(str(error)).rstrip(".") or type(error).__name__
        return OSError(
            f"The store failed on {self.location(name)}: {cause}. Check the URL and your access. "
            "Finished shards are kept, so the same command resumes."
        )

    def sizes(self, folder: str = "") -> dict[str, int]:
        prefix = f"{folder}/" if folder else ""
        with suppress(FileNotFoundError), self._asking(folder) as (store, path):
            return {
                prefix + entry["name"].rstrip("/").rpartition("/")[2]: (
                    entry["size"] if entry["type"] == "file" else -1
                )
                for entry in store.ls(path, detail=True)
            }
        return {}

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with self._asking(name) as (store, path):
            file = store.open(path, "rb", block_size=_READ_AHEAD)
        with file:
            yield file

    def read(self, names: Sequence[str]) -> dict[str, bytes]:
        found = {}
        with self._asking() as (store, root):
            paths, whole = [f"{root}/{name}" for name in names], [None] * len(names)
            answers = store.cat_ranges(paths, whole, whole, on_error="return") if names else []
            for name, answer in zip(names, answers, strict=True):
                if not isinstance(answer, Exception):
                    found[name] = answer
                elif not isinstance(answer, FileNotFoundError):
                    raise answer
        return found

    @contextmanager
    def on_disk(self, names: Sequence[str]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._staging_parent()) as folder:
            for name in names:
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                with self._asking(name) as (store, path):
                    store.get_file(path, str(Path(folder, name)))
            yield Path(folder)

    def put(self, path: Path, name: str) -> None:
        if self.registration and not self.read([self.registration]):
            raise FileNotFoundError(f"Another run has taken {self} over.")
        with self._asking() as (store, root):
            if self.url.partition("://")[0] in _OBJECT_STORES:
                try:
                    store.put_file(str(path), f"{root}/{name}")
                except FileNotFoundError as error:  # no other run explains a missing bucket
                    raise OSError(str(error)) from None
                return
            partial = f"{root}/{RUNS}/{uuid.uuid4().hex}"
            for each in (partial, f"{root}/{name}"):
                store.makedirs(each.rpartition("/")[0], exist_ok=True)
            store.put_file(str(path), partial)
            store.mv(partial, f"{root}/{name}")

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError), self._asking(name) as (store, path):
                store.rm_file(path)

    def clear(self, folder: str) -> None:
        with suppress(FileNotFoundError), self._asking(folder) as (store, path):
            try:
                store.rm(path, recursive=True)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:  # else another rank is there, and clears later
                    raise

    @contextmanager
    def working(self, owner: str) -> Iterator[Self]:
        with self._asking() as (_, root):
            is_pattern = glob.has_magic(root)
        if is_pattern:  # fsspec would move and delete the files of every folder that matches
            raise OutputError(
                f"A store reads {self} as a pattern. Choose a name without *, ? or [."
            )
        scratch = Path(tempfile.mkdtemp(prefix="hfplug-"))
        try:
            yield replace(self, scratch=scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def new_locks(self) -> Locks:
        return Locks()

    def registered(self, job: str) -> Self:
        self.write(name := f"{RUNS}/{job}", job.encode())
        return replace(self, registration=name)

    def _staging_parent(self) -> Path | None:
        """A worker on another machine has no scratch folder, and uses its temporary one."""
        return self.scratch if self.scratch and self.scratch.is_dir() else None
