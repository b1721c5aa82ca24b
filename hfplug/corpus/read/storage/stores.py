"""Files, folders and globs in any store that fsspec opens."""

import glob
import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import fsspec

from hfplug.corpus.names import without_output
from hfplug.corpus.read.remote import retrying
from hfplug.corpus.read.storage.files import File
from hfplug.corpus.read.storage.remote_file import RemoteFile, RemoteStream
from hfplug.corpus.read.urls import public_url

# Each kind of store has its own word for what changes when a file does.
_FIRST_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "created")
_VERSION_KEYS = (*_FIRST_VERSION_KEYS, "Last-Modified", "last_modified", "modify", "CRC")
_AT_A_COMMIT = re.compile(r"hf://[^@]+@[0-9a-f]{40}/")
_LARGEST_REQUEST = 8 << 20


def list_store(url: str) -> tuple[list[File], bool]:
    """The files at a URL, and whether it is a folder."""
    if url.startswith("file://") and not os.path.exists(fsspec.core.strip_protocol(url)):
        url = unquote(url)  # as `Path.as_uri` wrote it
    return retrying(public_url(url), lambda: _list(url))


def _list(url: str) -> tuple[list[File], bool]:
    store, path = fsspec.url_to_fs(url)
    if not _AT_A_COMMIT.match(url):
        store.invalidate_cache()
    is_folder = False
    if glob.has_magic(path.partition("?")[0] if "://" in path else path):
        details = _strict(url, store).glob(path, detail=True)
    elif (detail := store.info(path))["type"] == "directory":
        is_folder = True
        details = _strict(url, store).find(path, detail=True)
        details = {name: d for name, d in details.items() if "/." not in name[len(path) - 1 :]}
    else:
        details = {path: detail}
    files: list[File] = [_file(url, store, *i) for i in details.items() if i[1]["type"] == "file"]
    wanted = set(without_output([path for file in files for path in file.local_paths]))
    return [file for file in files if wanted.issuperset(file.local_paths)] or files, is_folder


def _strict(url: str, store: Any) -> Any:
    """The store, for a search. fsspec's own walk takes a folder that fails for an empty one."""
    if store.async_impl or type(store).find is not fsspec.AbstractFileSystem.find:
        return store
    private = fsspec.url_to_fs(url, skip_instance_cache=True)[0]

    def listed(path: str, *args: Any, **options: Any) -> Any:
        with suppress(FileNotFoundError, NotADirectoryError):
            return store.ls(path, *args, **options)
        return []

    name = public_url(url)
    private.ls = lambda *args, **options: retrying(name, lambda: listed(*args, **options))
    return private


def _file(url: str, store: Any, path: str, detail: dict[str, Any]) -> "StoreFile":
    address, size = store.unstrip_protocol(path), detail["size"] or 0
    first = next((str(detail[key]) for key in _FIRST_VERSION_KEYS if detail.get(key)), "")
    return StoreFile(
        public_url(address),
        path,
        size,
        _version(detail),
        has_ranges=detail["size"] is not None,
        location=url,
        as_first_listed=(address, size, first),
    )


def _version(detail: dict[str, Any]) -> str:
    version = next((detail[key] for key in _VERSION_KEYS if detail.get(key)), "")
    # A store may give a time in one form when it lists, and in another for a single file.
    return str(version.timestamp() if isinstance(version, datetime) else version)


@dataclass(frozen=True, kw_only=True)
class StoreFile(RemoteFile):
    """It holds the store's URL, since a pickled store may carry its whole listing."""

    location: str = field(repr=False)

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

    def _fetch(self, start: int, stop: int) -> Any:
        if not self.file.has_ranges:  # its size is unknown, so only the whole shows its end
            return io.BytesIO(self.file.store.cat_file(self.file.path)[start:])
        # A handle that fails is not kept, since its connection may be the cause.
        handle, self._handle = self._handle, None
        if handle is None:
            handle = self.file.store.open(self.file.path, "rb", cache_type="none")
        handle.seek(start)
        data = handle.read(min(stop - start, _LARGEST_REQUEST))
        self._handle = handle
        return io.BytesIO(data)

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
        super().close()
