"""Built tables, kept on disk so that the next load and each worker can skip building them.

A file is a NumPy .npz archive, which checks its own sums and is never unpickled. Its name holds the
format's version, the engine's and the tokenizer's digest. It is only a cache: whatever goes wrong
with it, the tables are built again.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hfplug.engine.ints import Table
from hfplug.spec.source import Source
from hfplug.version import ENGINE_VERSION

FORMAT_VERSION = 1
MOST_FILES = 32
SMALLEST_SOURCE = 100_000  # bytes; smaller tokenizers are mostly throwaways


def _path(source: Source) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("HFPLUG_CACHE") or Path(home, "hfplug"))
    return folder / f"tables-{FORMAT_VERSION}-{ENGINE_VERSION}-{source.digest}.npz"


def read_tables(source: Source) -> Table | None:
    try:
        with open(_path(source), "rb") as file, np.load(file, allow_pickle=False) as arrays:
            tables: Table = json.loads(
                arrays["layout"].tobytes(),
                object_hook=lambda part: arrays[part["$array"]] if "$array" in part else part,
            )
    except Exception:  # a damaged archive raises many kinds of error
        return None
    return tables


def write_tables(source: Source, tables: Table) -> None:
    if len(source.text) < SMALLEST_SOURCE:
        return
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = array
        return {"$array": name}

    layout = np.frombuffer(json.dumps(tables, default=set_aside).encode(), np.uint8)
    path = _path(source)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            np.savez(Path(scratch, path.name), layout=layout, **arrays)
            os.replace(Path(scratch, path.name), path)
        files = sorted(path.parent.glob("tables-*.npz"), key=os.path.getmtime)
        for old in files[:-MOST_FILES]:
            old.unlink()
