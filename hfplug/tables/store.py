"""Built tables, kept on disk so that the next load and each worker can skip building them.

A file is a checksum of its name and all that follows, a line of JSON, and the bytes of the arrays
that the JSON names. It is only a cache: whatever goes wrong with it, the tables are built again.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xxhash

from hfplug.arrays.vecs import from_vec, to_vec
from hfplug.engine import tables as table_types
from hfplug.engine.build_info import COMPILED
from hfplug.engine.tables import Tables
from hfplug.spec.installed import build_key
from hfplug.spec.source import Source
from hfplug.version import ENGINE_VERSION

FORMAT_VERSION = 3
MOST_FILES = 32
SMALLEST_SOURCE = 100_000  # bytes; smaller tokenizers are mostly throwaways
_CHECKSUM_BYTES = 16
_OUR_NAME = re.compile(r"tables-\d+-[0-9a-f]{16}-(.+-)?[0-9a-f]{64}\.(npz|bin)")


def _path(source: Source) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("HFPLUG_CACHE") or Path(home, "hfplug"))
    build = build_key() + ("" if COMPILED else "-uncompiled")  # which makes few seeds
    return folder / f"tables-{FORMAT_VERSION}-{ENGINE_VERSION}-{build}-{source.digest}.bin"


def _checksum(path: Path, body: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(body, seed=xxhash.xxh3_64_intdigest(path.name.encode()))


def read_tables(source: Source) -> Tables | None:
    path = _path(source)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    if data[:_CHECKSUM_BYTES] != _checksum(path, memoryview(data)[_CHECKSUM_BYTES:]):
        return None
    arrays_start = data.index(b"\n", _CHECKSUM_BYTES) + 1

    def restore(part: dict[str, Any]) -> Any:
        if "table" in part:
            return getattr(table_types, part.pop("table"))(**part)
        array = np.frombuffer(data, part["dtype"], part["count"], arrays_start + part["start"])
        return to_vec(array.copy(), array.dtype.type)  # the copy is aligned

    tables: Tables = json.loads(data[_CHECKSUM_BYTES:arrays_start], object_hook=restore)
    return tables


def write_tables(source: Source, tables: Tables) -> None:
    if len(source.text) < SMALLEST_SOURCE:
        return
    arrays = bytearray()

    def describe(part: Any) -> dict[str, Any]:
        if is_dataclass(part):
            return {"table": type(part).__name__, **vars(part)}
        array, start = from_vec(part), len(arrays)
        arrays.extend(array.data)
        return {"dtype": array.dtype.str, "count": len(array), "start": start}

    body = json.dumps(tables, default=describe).encode() + b"\n" + arrays
    path = _path(source)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            Path(scratch, path.name).write_bytes(_checksum(path, body) + body)
            os.replace(Path(scratch, path.name), path)
        ours = (file for file in path.parent.iterdir() if _OUR_NAME.fullmatch(file.name))
        for old in sorted(ours, key=os.path.getmtime)[:-MOST_FILES]:
            old.unlink()
