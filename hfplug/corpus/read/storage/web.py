"""Files, folders and globs on web servers.

fsspec's client would hide a refusal as a missing file, pass over a folder that fails to list, and
not tell whether two answers come from the same version of a file.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

import fsspec
import requests
import xxhash

from hfplug.corpus.read.storage.files import CHUNK_BYTES, File
from hfplug.corpus.read.storage.remote_file import RemoteFile, RemoteStream
from hfplug.corpus.read.storage.retrying import retrying
from hfplug.corpus.read.storage.urls import public_url
from hfplug.errors import SourceError

TIMEOUT = 30  # seconds of silence
_DEEPEST_FOLDER = 32
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_WHOLE, _BY_PROXY, _PARTIAL, _PAST_THE_END = 200, 203, 206, 416


@cache
def _session(process: int) -> requests.Session:
    """One for each process, since a forked worker must not share its parent's connections."""
    return requests.Session()


def _get(url: str, span: tuple[int, int] | None = None) -> Any:
    settings = fsspec.config.conf.get("http", {}) | fsspec.config.conf.get(url.split(":")[0], {})
    headers = settings.get("client_kwargs", {}).get("headers", {}) | settings.get("headers", {})
    headers["Accept-Encoding"] = "identity"
    if span:
        headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
    response = _session(os.getpid()).get(url, headers=headers, stream=True, timeout=TIMEOUT)
    if not response.ok and response.status_code != _PAST_THE_END:
        response.close()
        response.raise_for_status()
    if response.status_code not in (_WHOLE, _BY_PROXY, _PARTIAL, _PAST_THE_END):
        response.close()  # such as 202, whose body is a notice and not the file
        raise SourceError(
            f"{public_url(url)} cannot be read: HTTP {response.status_code} gives no file. "
            "Check the URL, or run again when the file is ready."
        )
    return response


def _described(url: str, response: Any) -> "WebFile":
    headers, is_whole = response.headers, response.status_code not in (_PARTIAL, _PAST_THE_END)
    length = headers.get("Content-Length" if is_whole else "Content-Range", "").rpartition("/")[2]
    size = int(length) if length.isdecimal() else 0
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    has_ranges = not is_whole and (length.isdecimal() or response.status_code == _PAST_THE_END)
    return WebFile(public_url(url), url, size, version, has_ranges, location=url)


def probe(url: str) -> tuple["WebFile", Any]:
    """Ask for one byte. A signed URL may allow only GET, and only a try shows if ranges work."""

    def ask() -> tuple[WebFile, Any]:
        with _get(url, (0, 1)) as response:
            if response.status_code == _PARTIAL:
                response.raw.drain_conn()  # so that the connection serves the next request
            return _described(url, response), response

    return retrying(public_url(url), ask)


class WebFile(RemoteFile):
    @property
    def local_paths(self) -> tuple[str, ...]:
        return ()

    def _stream(self, until: int) -> RemoteStream:
        return _WebStream(self, until)

    def check_unchanged(self) -> None:
        self.check_same(probe(self.path)[0])

    def check_same(self, now: "WebFile") -> None:
        lacks_size = not (self.size or self.has_ranges) or not (now.size or now.has_ranges)
        if now.version != self.version or not (lacks_size or now.size == self.size):
            raise self.changed()


class _WebStream(RemoteStream):
    def __init__(self, file: WebFile, until: int) -> None:
        super().__init__(file, until)
        self._digest = xxhash.xxh3_64()  # of all that was read, if the server has no ranges

    def _next(self, size: int) -> bytes:
        data = super()._next(size)
        if not self.file.has_ranges:
            self._digest.update(data)
        return data

    def _fetch(self, start: int, stop: int) -> Any:
        response = _get(self.file.path, (start, stop) if self.file.has_ranges else None)
        self._body = response.raw
        self.file.check_same(_described(self.file.path, response))
        first = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        skip = start - (int(first[1]) if first else 0)
        # A server that sends the whole file again is read up to the byte that is wanted.
        passed = xxhash.xxh3_64()
        while skip > 0 and (data := response.raw.read(min(skip, CHUNK_BYTES))):
            passed.update(data)
            skip -= len(data)
        if skip:
            raise ConnectionError("the answer lacks the bytes that were asked for")
        if not self.file.has_ranges and passed.digest() != self._digest.digest():
            raise self.file.changed()
        return response.raw


def list_web(url: str) -> tuple[list[File], bool]:
    """The files at a URL, and whether it is a folder. A folder's files are its page's links."""
    location, url = url, url.partition("#")[0]
    path, mark, query = url.partition("?")
    if not (glob := re.match(r"(\w+://[^/]*/(?:[^/*[]*/)*)(.*\*.*)", path)):
        files = list(_walk(url, mark + query))
        is_folder = [file.path for file in files] != [url]
    else:
        root, pattern = glob.groups()
        found = _walk(root + mark + query, mark + query, root, unquote(pattern))
        files, is_folder = [file for file in found if file.path != root], False
    return [replace(file, location=location) for file in files], is_folder


def _walk(url: str, query: str, root: str = "", pattern: str = "") -> Iterator[WebFile]:
    """The file at `url`, or those below it whose paths from `root` match `pattern`, if given."""
    file, response = probe(url)
    path = file.plain_path
    root = root or path.rstrip("/") + "/"
    links = _links_below(file, response)
    if links is None:
        if not pattern or _matches(pattern, path[len(root) :]):
            _refuse_page(file, response)
            yield file
        return
    if path.count("/") - root.count("/") > _DEEPEST_FOLDER:
        raise SourceError(f"{file.name} is over {_DEEPEST_FOLDER} folders deep. Name the files.")
    for link in links:
        below = link.partition("?")[0][len(root) :]
        if "/." not in f"/{below}" and (not pattern or _may_lead_to(pattern, below)):
            yield from _walk(link if "?" in link else link + query, query, root, pattern)


def _refuse_page(file: WebFile, response: Any) -> None:
    """A sign-in page or a viewer would be read as text, or skipped as bad records."""
    is_html = response.headers.get("Content-Type", "").startswith("text/html")
    if is_html and file.suffix not in ("", ".html", ".htm"):
        with file.open_stored(peek=True) as stream:
            if _PAGE.match(stream.peek()):
                raise SourceError(
                    f"{file.name} gives a web page, and not the file. Check your access, and use "
                    "the link that downloads it."
                )


def _matches(pattern: str, path: str) -> bool:
    return bool(re.match(fsspec.utils.glob_translate(pattern), unquote(path)))


def _may_lead_to(pattern: str, path: str) -> bool:
    """Whether `path` matches, or may be a folder that holds a match."""
    if _matches(pattern, path):
        return True
    if not path.endswith("/") and PurePosixPath(path).suffix:
        return False
    steps, depth = pattern.split("/"), path.rstrip("/").count("/") + 1
    return "**" in steps[:depth] or (
        depth < len(steps) and _matches("/".join(steps[:depth]), path.rstrip("/"))
    )


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += [value for key, value in attrs if (tag, key) == ("a", "href") and value]


def _links_below(file: WebFile, response: Any) -> list[str] | None:
    """What a folder's index page links to within the folder. None if the URL is no folder."""
    served = response.url.partition("?")[0]  # after redirects
    kind = response.headers.get("Content-Type", "text/html" * served.endswith("/"))
    has_suffix = not served.endswith("/") and PurePosixPath(file.plain_path).suffix
    if has_suffix or not kind.startswith("text/html"):
        return None
    page = _Links()
    page.feed(retrying(file.name, lambda: _get(file.path).text))
    base, folder = served.rstrip("/") + "/", file.plain_path.rstrip("/") + "/"
    links: dict[str, str] = {}  # by their paths, since a page may link to a file in several ways
    for target in page.targets:
        link = urldefrag(urljoin(base, target)).url
        rest = next((link[len(b) :] for b in (base, public_url(base)) if link.startswith(b)), "")
        if name := unquote(rest.partition("?")[0]).strip("/"):
            links[name] = min(folder + rest, links.get(name, folder + rest), key=len)
    # A link into a subfolder that is linked too would be found twice.
    tops = [n for n in links if not any(str(up) in links for up in PurePosixPath(n).parents)]
    return [links[name] for name in tops] if links or served.endswith("/") else None
