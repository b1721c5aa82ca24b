"""Where an output is kept: in a local folder, or in any store that fsspec opens."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from hfplug.corpus.write.storage.base import Storage
from hfplug.corpus.write.storage.local import LocalFolder
from hfplug.errors import OutputError

__all__ = ["Storage", "storage_at"]

_URL_AS_PATH = re.compile(r"^([a-z][a-z\d]+):/(?!/)")  # a Path makes one slash of two


def storage_at(location: str | os.PathLike[str]) -> Storage:
    name = os.fspath(location)
    if not os.path.exists(name):
        name = _URL_AS_PATH.sub(lambda url: "file:///" if url[1] == "file" else f"{url[0]}/", name)
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://"))
    elif "://" in name:
        from hfplug.corpus.write.storage.store import StoreFolder

        return StoreFolder.at(name)
    path = Path(name).expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise OutputError(f"{name} is a file. An output is a folder.")
    return LocalFolder(path)
