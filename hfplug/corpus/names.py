"""The names in an output folder."""

import os
import re

# `datasets`, Arrow and Spark pass over a folder of this name when they load its parent.
STATE = "__hfplug__"
MANIFEST = f"{STATE}/manifest.json"
RECEIPTS = f"{STATE}/receipts"
MERGED = "tokens"

# The first of each format is its file of ids.
SUFFIXES = {
    "parquet": (".parquet",),
    "megatron": (".bin", ".idx"),
    "nanogpt": (".bin",),
    "datatrove": (".ds", ".ds.index", ".ds.metadata"),
}
_ANY_SUFFIX = "|".join(re.escape(suffix) for each in SUFFIXES.values() for suffix in each)
OUTPUT_NAME = re.compile(rf"(shard-\d+|{MERGED})({_ANY_SUFFIX})")


def shard_name(ordinal: int) -> str:
    return f"shard-{ordinal:06}"


def without_output(paths: list[str]) -> list[str]:
    """Those of the local `paths` that `tokenize` did not write."""
    return [path for path in paths if not _is_output(*os.path.split(path))]


def _is_output(folder: str, name: str) -> bool:
    if OUTPUT_NAME.fullmatch(name) and os.path.isdir(os.path.join(folder, STATE)):
        return True
    return STATE in folder.split(os.sep)
