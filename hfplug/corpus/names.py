"""The names in an output folder, and which of its files `tokenize` wrote."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

# `datasets`, Arrow and Spark pass over a folder of this name when they load its parent.
STATE = "__hfplug__"
MANIFEST = f"{STATE}/manifest.json"
MANIFEST_VERSIONS = (1, 2)  # that can be read; the last is written
RECEIPTS = f"{STATE}/receipts"
SPILLS = f"{STATE}/shuffle"

# The first of each format is its file of ids.
SUFFIXES = {
    "parquet": (".parquet",),
    "megatron": (".bin", ".idx"),
    "nanogpt": (".bin",),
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


def is_shard_name(name: str, held_out: bool) -> bool:
    """Whether a job in some format would give a shard this very name."""
    found = re.fullmatch(rf"(\w+-([0-9]+))({_ANY_SUFFIX})", name)
    return bool(found and found[1] in stems(int(found[2]), False) + stems(int(found[2]), held_out))


def own_files(folder: Path) -> set[str] | None:
    """The files under names that the folder's job writes, or None if no manifest tells."""
    try:
        names = _claimed(folder, json.loads((folder / MANIFEST).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None
    with os.scandir(folder) as entries:
        return {each.name for each in entries if each.name in names and not each.is_dir()}


def _claimed(folder: Path, manifest: dict[str, Any]) -> set[str]:
    if manifest["version"] not in MANIFEST_VERSIONS:
        raise ValueError("its names cannot be known")
    options, shards = manifest["options"], manifest["shards"]
    count = len(shards) or manifest["plan"]["shards"]
    if count is None:  # a stream, which may have written one shard past its last receipt
        count = max((int(each.name) for each in (folder / RECEIPTS).glob("[0-9]*")), default=-1) + 2
    names = file_names(options, *range(count))
    if shards:  # a shard without documents has no files
        names &= {name for shard in shards for name in shard["files"]}
    if manifest["merged"]:
        names |= file_names(options, None) & set(manifest["merged"]["files"])
    return names | file_names(options, None) if manifest.get("merging") else names


def without_output(paths: list[str]) -> list[str]:
    """Those of the local `paths` that `tokenize` did not write."""
    own = cache(lambda folder: own_files(Path(folder)) or ())
    return [
        path
        for path, (folder, name) in zip(paths, map(os.path.split, paths), strict=True)
        if STATE not in folder.split(os.sep) and name not in own(folder)
    ]
