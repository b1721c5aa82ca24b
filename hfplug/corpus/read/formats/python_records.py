"""Texts, chats and records that the user's own code gives, one by one."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.batch import Item, batches_of_records
from hfplug.corpus.read.columns import MAPPINGS
from hfplug.corpus.read.faults import Places
from hfplug.corpus.read.part import Part

ROWS_AT_ONCE = 1000
_TEXTS = (str, bytes)


def read_objects(part: Part, objects: Iterable[Any], row: int, advance: Advance) -> Iterator[Item]:
    """The first of the `objects` is number `row`."""
    relevant = lru_cache(64)(part.projection.relevant)
    unreported = 0

    def sized() -> Iterator[tuple[int, Any, int]]:
        nonlocal unreported
        for number, record in enumerate(objects, row):
            if isinstance(record, _TEXTS):
                size = len(record)
            elif isinstance(record, MAPPINGS):
                # Other columns may be large. Only their names stay, for an error to list.
                given, record, size = record, dict.fromkeys(record), 0
                for name in relevant(tuple(record)):
                    value = record[name] = given[name]
                    size += len(value if isinstance(value, _TEXTS) else str(value))
            else:
                size = len(str(record))
            unreported += size
            yield number, record, size

    for item in batches_of_records(sized(), Places(part.source.name)):
        yield item
        advance(unreported)
        unreported = 0
