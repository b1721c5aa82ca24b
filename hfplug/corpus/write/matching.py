"""Pair the sources that a manifest records with those of a run, though they may have moved."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hfplug.corpus.read import Part

Source = dict[str, Any]  # an entry of the manifest's `sources`


def source_of(part: Part) -> Source:
    size = part.size if part.stored_bytes is None else part.stored_bytes
    origin = part.origin or part.name
    return {"name": part.name, "identity": part.identity, "origin": origin, "size": size}


def steps_of(name: str) -> list[str]:
    return re.split(r"[/\\]", name)


def match_sources(stored: Sequence[Source], given: Sequence[Source]) -> dict[int, int]:
    """For each stored source that may still be there, its place among the `given`.

    A source whose identity is gone is paired with one of its size whose path ends most like its
    own. That is a guess, which only its text can confirm.
    """
    places: dict[int, int] = {}
    lost, free = dict(enumerate(stored)), dict(enumerate(given))

    def pair_by(key: Callable[[Source], Hashable]) -> None:
        candidates = defaultdict[Hashable, deque[int]](deque)
        for place, source in free.items() if lost else ():
            candidates[key(source)].append(place)
        for number, source in list(lost.items()):
            if found := candidates.get(key(source)):
                places[number] = found.popleft()
                del lost[number], free[places[number]]

    pair_by(lambda source: source["identity"])
    deepest = max((len(steps_of(source["name"])) for source in lost.values()), default=0)
    for depth in range(deepest, 0, -1):
        pair_by(lambda s, n=depth: (s.get("size"), *steps_of(s["name"])[-n:]))  # type: ignore[misc]
    pair_by(lambda source: source.get("size"))
    return places
