"""About how many tokens lie before each character, from one count of a batch in short segments."""

from bisect import bisect_right

import numpy as np

from hfplug.arrays.characters import count_characters
from hfplug.arrays.flat import Int64s, Texts, bounds_of
from hfplug.core import Core

_SEGMENT_BYTES = 96
_REACH = 12  # bytes in which the start of a segment looks for a space
_SPACE = 0x20


class TokenCurve:
    """One document's tokens so far, as a line through the ends of its segments."""

    def __init__(self, characters: Int64s, tokens: Int64s) -> None:
        self._characters: list[int] = (characters - characters[0]).tolist()
        self._tokens: list[int] = (tokens - tokens[0]).tolist()
        self.segments = len(characters) - 1
        self.total = self._tokens[-1]

    def tokens_before(self, position: int) -> float:
        return _interpolate(position, self._characters, self._tokens)

    def position_after(self, tokens: float) -> int:
        return int(_interpolate(max(tokens, 0), self._tokens, self._characters))


class SegmentCounts:
    """A document of up to `whole_bytes` is one segment, so its count is exact."""

    def __init__(self, core: Core, texts: Texts, whole_bytes: int) -> None:
        sizes = np.diff(texts.bounds)
        counts = np.where(sizes > whole_bytes, (sizes - _REACH) // _SEGMENT_BYTES, 0).clip(0) + 1
        self._firsts = bounds_of(counts)
        documents = np.repeat(np.arange(len(texts)), counts)
        steps = np.arange(len(documents)) - self._firsts[documents]
        starts = texts.bounds[documents] + steps * _SEGMENT_BYTES
        # A cut before a space seldom changes the count. Failing that, it spares the character.
        inner = np.flatnonzero(steps)
        ahead = texts.data[starts[inner, None] + np.arange(_REACH)]
        starts[inner] += ((ahead == _SPACE).astype(np.uint8) + (ahead & 0xC0 != 0x80)).argmax(1)
        segments = Texts(texts.data, np.append(starts, texts.bounds[-1]))
        self._characters = bounds_of(count_characters(segments))
        self._tokens = bounds_of(core.count(segments))
        self.totals: Int64s = np.diff(self._tokens[self._firsts])
        self.is_exact = counts == 1

    def curve(self, document: int) -> TokenCurve:
        own = slice(self._firsts[document], self._firsts[document + 1] + 1)
        return TokenCurve(self._characters[own], self._tokens[own])


def _interpolate(x: float, xs: list[int], ys: list[int]) -> float:
    index = bisect_right(xs, x)
    if index == len(xs):
        return ys[-1]
    low, base = xs[index - 1], ys[index - 1]
    return base + (x - low) * (ys[index] - base) / (xs[index] - low)
