"""The identities and sizes of sources as earlier releases stored them."""

from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz

from hfplug.corpus.read import Corpus, Part


def had_identity(part: Part, stored: str, version: int, written: float) -> bool:
    """Whether a manifest of that `version`, `written` at that time, stored this for the source."""
    file = getattr(part, "file", None)
    if file is None or not file.is_remote:
        return stored == part.identity
    if version == 2:
        return stored == f"{file.name}:{file.size}:{file.version}"
    date = parsedate_tz(file.version) if stored.endswith(":") else None
    return not (date and mktime_tz(date) > written) and part.had_identity(stored)


def as_released(corpus: Corpus, version: int) -> Corpus:
    """Planning this gives the plan of that release. It may hold secrets: never store or show it."""
    if version == 1:
        return corpus.as_first_release()
    return Corpus(tuple(map(_as_second_release, corpus.parts)))


def _as_second_release(part: Part) -> Part:
    file = getattr(part, "file", None)
    if file is None or not file.is_remote:
        return part
    return replace(part, identity=f"{file.name}:{file.size}:{file.version}")
