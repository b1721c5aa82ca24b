"""The identities and sizes of sources as manifests and plans of versions 1 and 2 hold them.

Only a remote file's differ from today's. Both releases stored its URL's folders and query. The
first also stored its credentials, knew fewer kinds of version, and saw no size under a web glob.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from functools import cache, partial
from typing import Any

from hfplug.corpus.read import Corpus, Part
from hfplug.corpus.read.storage import stores, web
from hfplug.corpus.read.storage.remote_file import RemoteFile
from hfplug.corpus.read.storage.retrying import retrying
from hfplug.corpus.read.storage.urls import hide_value, public_url, without_credentials

_FIRST_VERSION_KEYS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "created")
_KEY_FIELD = re.compile(r"(?<=[?&])[^=&]*key=[^&#]*", re.IGNORECASE)


def had_identity(part: Part, stored: str, version: int, written: float) -> bool:
    """Whether a manifest of that `version`, `written` at that time, stored this for the source."""
    file = part.source
    if not isinstance(file, RemoteFile) or stored == part.identity:
        return stored == part.identity
    size, stamps = file.size, {file.version}
    if version == 1 and isinstance(file, web.WebFile):
        size, tag = _first_web_listing(file)
        date = None if tag else parsedate_tz(file.version)
        if date and mktime_tz(date) > written:  # the release kept no date, but the file is newer
            return False
        stamps = {tag}
    elif version == 1:
        stamps.add("")
    address, _, stamp = stored.rpartition(f":{size}:")
    return public_url(address) == file.name and bool(stamps & {stamp, _as_seconds(stamp)})


def _as_seconds(stamp: str) -> str:
    with suppress(ValueError):
        return str(datetime.fromisoformat(stamp).timestamp())
    return stamp


def as_released(corpus: Corpus, version: int) -> Corpus:
    """Planning this gives the plan of that release. It may hold secrets: never store or show it."""
    listed = cache(lambda url: retrying(public_url(url), partial(stores.list_details, url))[0])
    return Corpus(tuple(_as_released(part, version, listed) for part in corpus.parts))


def _as_released(part: Part, version: int, listed: Callable[[str], dict[str, Any]]) -> Part:
    file = part.source
    if isinstance(file, web.WebFile):
        address = file.location if file.location.startswith(f"{file.path}#") else file.path
    elif isinstance(file, stores.StoreFile):
        address = file.store.unstrip_protocol(file.path)
    else:
        return part
    if version == 2:
        address = _KEY_FIELD.sub(hide_value, without_credentials(address))
        return replace(part, identity=f"{address}:{file.size}:{file.version}")
    if isinstance(file, web.WebFile):
        size, stamp = _first_web_listing(file)
    else:
        size, detail = file.size, listed(file.location).get(file.path, {})
        stamp = next((str(detail[key]) for key in _FIRST_VERSION_KEYS if detail.get(key)), "")
    measured = size if part.stop is None else part.size
    return replace(part, identity=f"{address}:{size}:{stamp}", size=measured)


def _first_web_listing(file: web.WebFile) -> tuple[int, str]:
    """The size and version that the first release saw."""
    if re.match(r"\w+://[^/]*/[^?#]*\*", file.location):
        return 0, ""
    headers = web.probe(file.path)[1].headers
    is_plain = headers.get("Content-Encoding", "identity") == "identity"
    return file.size if is_plain else 0, headers.get("ETag", "")
