"""The names in an output folder."""

import re

from hfplug.corpus.write.formats import FORMATS

# `datasets`, Arrow and Spark pass over a folder of this name when they load its parent.
STATE = "__hfplug__"
RECEIPTS = f"{STATE}/receipts"
MERGED = "tokens"

_SUFFIXES = "|".join(re.escape(suffix) for each in FORMATS.values() for suffix in each.suffixes)
OUTPUT_NAME = re.compile(rf"(shard-\d+|{MERGED})({_SUFFIXES})")


def shard_name(ordinal: int) -> str:
    return f"shard-{ordinal:06}"
