"""Files, folders and globs in any store that fsspec opens."""

import glob
import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import fsspec

from hfplug.corpus.names import STATE, without_output, without_stored_output
from hfplug.corpus.read.storage.files import File, local_key
from hfplug.corpus.read.storage.remote_file import RemoteFile, RemoteStream
from hfplug.corpus.read.storage.retrying import retrying
from hfplug.corpus.read.storage.urls import public_url

# Each kind of store has its own word for what changes when a file does.
_VERSION_KEYS = (
    *("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "created"),
    *("Last-Modified", "last_modified", "modify", "CRC"),
)
_AT_A_COMMIT = re.compile(r"hf://[^@]+@[0-9a-f]{40}/")
_LARGEST_REQUEST = 8 << 20


def list_store(url: str) -> tuple[list[File], bool]:
    """The files at a URL, and whether it is a folder."""
    if url.startswith("file://") and not os.path.exists(fsspec.core.strip_protocol(url)):
        url = unquote(url)  # as `Path.as_uri` wrote it
    details, is_folder = retrying(public_url(url), lambda: list_details(url))
    store = fsspec.url_to_fs(url)[0]
    paths = [path for path, detail in details.items() if detail["type"] == "file"]
    # A run whose output lies inside its source must find the same files when it resumes.
    others = retrying(public_url(url), lambda: without_stored_output(paths, store.cat_file))
    paths = others or [path for path in paths if STATE not in path.split("/")]
    files: list[File] = [_file(url, store, path, details[path]) for path in paths]
    wanted = set(without_output([path for file in files for path in file.local_paths]))
    return [file for file in files if wanted.issuperset(file.local_paths)] or files, is_folder


def list_details(url: str) -> tuple[dict[str, Any], bool]:
    """What the store says of each path at a URL, and whether that is a folder."""
    store, path = fsspec.url_to_fs(url)
    if not _AT_A_COMMIT.match(url):
        store.invalidate_cache()
    # fsspec's own search takes a folder that fails to list for an empty one.
    can_search = store.async_impl or type(store).find is not fsspec.AbstractFileSystem.find
    if glob.has_magic(path.partition("?")[0] if "://" in path else path):
        if can_search:
            return store.glob(path, detail=True), False
        root = path[: re.split(r"[*?[]", path)[0].rfind("/") + 1]
        depth = math.inf if "**" in path else path[len(root) :].count("/")
        pattern = re.compile(fsspec.utils.glob_translate(path))
        return {name: d for name, d in _walk(url, store, root, depth) if pattern.match(name)}, False
    if (detail := store.info(path))["type"] != "directory":
        return {path: detail}, False
    found = store.find(path, detail=True).items() if can_search else _walk(url, store, path)
    return {name: d for name, d in found if "/." not in name[len(path) - 1 :]}, True


def _walk(url: str, store: Any, folder: str, depth: float = math.inf) -> Iterator[tuple[str, Any]]:
    def entries() -> Any:
        with suppress(FileNotFoundError, NotADirectoryError):
            return store.ls(folder, detail=True)
        return []

    for entry in retrying(public_url(url), entries):
        if entry["type"] != "directory":
            yield entry["name"], entry
        elif depth and entry["name"].rstrip("/") != folder.rstrip("/"):
            yield from _walk(url, store, entry["name"], depth - 1)


def _file(url: str, store: Any, path: str, detail: dict[str, Any]) -> "StoreFile":
    name, size = public_url(store.unstrip_protocol(path)), detail["size"]
    return StoreFile(name, path, size or 0, _version(detail), size is not None, location=url)


def _version(detail: dict[str, Any]) -> str:
    version = next((detail[key] for key in _VERSION_KEYS if detail.get(key)), "")
    # A store may give a time in one form when it lists, and in another for a single file.
    return str(version.timestamp() if isinstance(version, datetime) else version)


class StoreFile(RemoteFile):
    """It opens its store by URL each time, since a pickled store may carry its whole listing."""

    @property
    def key(self) -> object:
        if self.path in self.local_paths:
            return local_key(self.path)
        return super().key, public_url(self.location.partition("::")[2])  # such as its archive

    @property
    def store(self) -> Any:
        return fsspec.url_to_fs(self.location)[0]

    @property
    def local_paths(self) -> tuple[str, ...]:
        """Behind a chain such as `zip://a.txt::file:///b.zip` is its last link."""
        link = self.location.rpartition("::")[2]
        if fsspec.core.split_protocol(link)[0] not in (None, "file", "local"):
            return ()
        paths = (self.path, fsspec.core.strip_protocol(link))
        return tuple({each for each in paths if os.path.isabs(each) and os.path.isfile(each)})

    def _stream(self, until: int) -> RemoteStream:
        return _StoreStream(self, until)

    def check_unchanged(self) -> None:
        if not _AT_A_COMMIT.match(self.location):
            retrying(self.name, self._compare)

    def _compare(self) -> None:
        store = self.store
        store.invalidate_cache(self.path)
        detail = store.info(self.path)
        is_resized = self.has_ranges and detail["size"] not in (None, self.size)
        if is_resized or self.version not in ("", _version(detail)):
            raise self.changed()


class _StoreStream(RemoteStream):
    _handle: Any = None
    _store: Any = None  # an archive closes its files when nothing refers to it

    def _fetch(self, start: int, stop: int) -> Any:
        if not self.file.has_ranges:  # its size is unknown, so only the whole shows its end
            return io.BytesIO(self.file.store.cat_file(self.file.path)[start:])
        # A handle that fails is not kept, since its connection may be the cause.
        handle, self._handle = self._handle, None
        if handle is None:
            self._store = self.file.store
            handle = self._store.open(self.file.path, "rb", cache_type="none")
        handle.seek(start)
        data = handle.read(min(stop - start, _LARGEST_REQUEST))
        self._handle = handle
        return io.BytesIO(data)

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
        super().close()
