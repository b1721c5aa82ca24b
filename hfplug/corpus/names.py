"""The names in an output folder, and which of its files hfplug wrote."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

VERSION = 3  # of the manifest, and of the files that it describes

# `datasets`, Arrow and Spark pass over a folder of this name when they load its parent.
STATE = "__hfplug__"
MANIFEST = f"{STATE}/manifest.json"
INDEX = f"{STATE}/index"
RECEIPTS = f"{STATE}/receipts"
MERGING = "merging"  # a receipt that claims the merged files' names before they appear
RUNS = f"{STATE}/runs"
SPILLS = f"{STATE}/shuffle"

# The first of each format is its file of ids.
SUFFIXES = {
    "parquet": (".parquet",),
    "megatron": (".bin", ".idx"),
    "nanogpt": (".bin",),
    "llmc": (".bin",),
    "datatrove": (".ds", ".ds.index", ".ds.metadata"),
}
_ANY_SUFFIX = "|".join(re.escape(suffix) for each in SUFFIXES.values() for suffix in each)


def stems(ordinal: int | None, held_out: bool) -> tuple[str, ...]:
    """A shard's name in each split, or for None the merged file's. `datasets` knows these words."""
    if ordinal is None:
        return ("train", "val") if held_out else ("tokens",)
    splits = ("train", "validation") if held_out else ("shard",)
    return tuple(f"{split}-{ordinal:06}" for split in splits)


def file_names(options: Mapping[str, Any], *ordinals: int | None) -> set[str]:
    """The files of some shards, for a job with these options."""
    return {
        stem + suffix
        for ordinal in ordinals
        for stem in stems(ordinal, "validation" in options)
        for suffix in SUFFIXES[options["format"]]
    }


def marker_names(format: str, held_out: bool) -> set[str]:
    """The files that mark a folder as unfinished.

    A reader's pattern for any split matches one, which sorts before the shards and cannot be read.
    """
    splits = ("train--", "validation--") if held_out else ("",)
    return {f"{split}UNFINISHED{SUFFIXES[format][0]}" for split in splits}


MARKERS = {name for f in SUFFIXES for split in (False, True) for name in marker_names(f, split)}


def is_shard_name(name: str, held_out: bool) -> bool:
    """Whether a job in some format would give a shard this very name."""
    found = re.fullmatch(rf"(\w+-([0-9]+))({_ANY_SUFFIX})", name)
    return bool(found and found[1] in stems(int(found[2]), False) + stems(int(found[2]), held_out))


def own_names(manifest: bytes, receipts: Iterable[str]) -> set[str]:
    """The names that the manifest's job writes, or none if the manifest cannot be read."""
    with suppress(ValueError, LookupError, TypeError):
        saved, receipts = json.loads(manifest), set(receipts)
        options, shards, count = saved["options"], saved["shards"], saved["plan"]["shards"]
        if saved["version"] > VERSION:
            return set()
        if count is None:  # a stream, which may have written one shard past its last receipt
            last = max((int(name) for name in receipts if name.isdecimal()), default=-1)
            count = len(shards) or last + 2
        listed = {name for shard in [*shards, saved["merged"]] if shard for name in shard["files"]}
        return (
            listed & file_names(options, None, *range(count))
            | file_names(options, *range(len(shards), count))
            | (file_names(options, None) if MERGING in receipts or saved.get(MERGING) else set())
        )
    return set()


def without_output(paths: list[str]) -> list[str]:
    """Those of the local `paths` that hfplug did not write."""

    @cache
    def own(folder: str) -> set[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            receipts = (path.name for path in Path(folder, RECEIPTS).glob("*"))
            return own_names(Path(folder, MANIFEST).read_bytes(), receipts) | MARKERS
        return set()

    return [
        path
        for path, (folder, name) in zip(paths, map(os.path.split, paths), strict=True)
        if STATE not in folder.split(os.sep) and name not in own(folder)
    ]


def without_stored_output(paths: list[str], read: Callable[[str], bytes]) -> list[str]:
    """The same for a store's listing. `read` gives the bytes of a manifest among the `paths`."""
    own = set()
    for folder in (path.removesuffix(MANIFEST) for path in paths if path.endswith(MANIFEST)):
        receipts = (path.removeprefix(f"{folder}{RECEIPTS}/") for path in paths)
        own |= {folder + name for name in own_names(read(folder + MANIFEST), receipts) | MARKERS}
    return [path for path in paths if path not in own and STATE not in path.split("/")]
