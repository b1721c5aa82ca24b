"""Files and pipes of this machine."""

import glob
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hfplug.corpus.names import STATE, without_output
from hfplug.corpus.read.storage.files import File
from hfplug.errors import SourceError

STANDARD_INPUT = "-"


def list_local(location: str) -> tuple[list[File], bool] | None:
    """The files at a path or glob, and whether it is a folder. None if there is no such path."""
    if location == STANDARD_INPUT:
        return [Pipe("standard input", STANDARD_INPUT, has_ranges=False)], False
    location = os.path.expanduser(location)
    if is_folder := os.path.isdir(location):
        names = list(_walk(location))
    elif os.path.exists(location):
        return [_file(location)], False
    elif glob.has_magic(location):
        matches = set(glob.glob(location, recursive=True))  # `**/**` matches a file more than once
        names = [name for name in matches if not os.path.isdir(name)]
    else:
        return None
    # A run whose output lies inside its source must find the same files when it resumes.
    names = without_output(names) or [name for name in names if STATE not in name.split(os.sep)]
    return list(map(_file, names)), is_folder


def _walk(folder: str) -> Iterator[str]:
    """Unlike `glob`, this does not take a subfolder that it may not read for an empty one."""
    with os.scandir(folder) as scan:
        entries = [e for e in scan if not e.name.startswith(".") and e.name != "lost+found"]
    for entry in entries:
        yield from _walk(entry.path) if entry.is_dir() else [entry.path]


def _file(name: str) -> File:
    status, path = os.stat(name), os.path.abspath(name)
    if os.path.isfile(name):
        return LocalFile(name, path, status.st_size, str(status.st_mtime_ns))
    return Pipe(name, path, 0, str(status.st_mtime_ns), has_ranges=False)


def _open(file: File) -> io.BufferedReader:
    try:
        return open(file.path, "rb")
    except OSError as error:
        raise SourceError(f"{file.name} cannot be opened: {error.strerror}.") from None


class LocalFile(File):
    @contextmanager
    def open_stored(
        self, start: int = 0, stop: int | None = None, *, peek: bool = False
    ) -> Iterator[io.BufferedReader]:
        with _open(self) as stream:
            self.check_unchanged()
            stream.seek(start)
            yield stream

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            raise self.changed() from None
        if (status.st_size, str(status.st_mtime_ns)) != (self.size, self.version):
            raise self.changed()


@dataclass
class _OpenPipe:
    """A pipe's open end, and the bytes that peeks have taken from it."""

    stream: Any = None
    taken: bytearray = field(default_factory=bytearray)
    ended: bool = False  # a terminal would wait for more after its end


class _Replay(io.RawIOBase):
    def __init__(self, pipe: _OpenPipe, peek: bool) -> None:
        self._pipe, self._peek, self._position = pipe, peek, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        pipe = self._pipe
        data = pipe.taken[self._position : self._position + len(buffer)]
        if not data and not pipe.ended:
            data = pipe.stream.read(len(buffer))
            pipe.ended = len(data) < len(buffer)
            if self._peek:
                pipe.taken += data
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@dataclass(frozen=True)
class Pipe(File):
    _pipe: _OpenPipe = field(default_factory=_OpenPipe, repr=False, compare=False)

    is_stream = True

    @property
    def key(self) -> object:
        return self.path

    @property
    def local_paths(self) -> tuple[str, ...]:
        return ("/dev/stdin" if self.path == STANDARD_INPUT else self.path,)

    @contextmanager
    def open_stored(
        self, start: int = 0, stop: int | None = None, *, peek: bool = False
    ) -> Iterator[io.BufferedReader]:
        is_named = self.path != STANDARD_INPUT
        if self._pipe.stream is None:
            self._pipe.stream = _open(self) if is_named else sys.stdin.buffer
        yield io.BufferedReader(_Replay(self._pipe, peek))
        if is_named and self._pipe.ended:
            self._pipe.stream.close()
