"""Find one document's chunks, each after the last.

A search is a generator. It yields a text whose tokens it needs to know, and is sent their number.
So the questions of all the documents in a batch can be counted together.
"""

from collections.abc import Generator
from itertools import count
from typing import NamedTuple, TypeVar

from hfplug.chunking.boundaries import best_boundary, character_starts, word_starts
from hfplug.chunking.estimates import TokenCurve

Found = TypeVar("Found")
Search = Generator[str, int, Found]

_SLACK = 4  # tokens by which an estimate may be off nearby. Further off, it may be a tenth more
_PATIENCE = 12  # tries, after which a search settles for what fits, or halves the chunk
_SHORT_TEXT = 1024  # characters, for which a count costs too little to trust an estimate instead


class Chunk(NamedTuple):
    start: int
    end: int
    tokens: int  # without special tokens


class NoRoomError(ValueError):
    """A character has too many tokens by itself. The one argument is its `Chunk`."""


def find_chunks(text: str, curve: TokenCurve, room: int, overlap: int) -> Search[list[Chunk]]:
    """Chunks of up to `room` tokens, of which up to `overlap` repeat the end of the one before."""
    # Each cut between segments may have added a token or two to the estimate.
    may_fit = len(text) <= _SHORT_TEXT or curve.total - 2 * curve.segments <= room
    if may_fit and (tokens := (yield text)) <= room:
        return [Chunk(0, len(text), tokens)]
    chunks: list[Chunk] = []
    done = 0
    while done < len(text):
        start = done
        if chunks and overlap:
            start = yield from _overlap_start(text, curve, chunks[-1], overlap)
        chunk = yield from _next_chunk(text, curve, start, done, room)
        if chunk.tokens > room and start < done:
            chunk = yield from _next_chunk(text, curve, done, done, room)
        if chunk.tokens > room:
            raise NoRoomError(chunk)
        chunks.append(chunk)
        done = chunk.end
    # The estimate is far too high where a very long word is one unknown token, as in BERT.
    seems_small = len(chunks) > 1 and sum(chunk.tokens - _SLACK for chunk in chunks) <= room
    if seems_small and not may_fit and (tokens := (yield text)) <= room:
        return [Chunk(0, len(text), tokens)]
    return chunks


def _next_chunk(text: str, curve: TokenCurve, start: int, done: int, room: int) -> Search[Chunk]:
    """The chunk from `start` to past `done`. If none fits, the shortest that there is."""
    fitting: dict[int, Chunk] = {}
    too_far = len(text) + 1
    slack = _SLACK
    limit = curve.position_after(curve.tokens_before(start) + room)
    for tries in count(1):
        end = best_boundary(text, done, min(max(limit, done + 1), too_far - 1))
        if end in fitting:
            break
        chunk = Chunk(start, end, (yield text[start:end]))
        spare = room - chunk.tokens
        if spare >= 0:
            fitting[end] = chunk
        elif end == done + 1 and not fitting:
            return chunk
        else:
            too_far, slack = end, slack // 2
        if fitting and (tries >= _PATIENCE or too_far == done + 1):
            end = max(fitting)
            break
        # The estimate is now needed only from here on. It errs on the far side, to miss nothing.
        limit = curve.position_after(curve.tokens_before(end) + spare + abs(spare) / 10 + slack)
        if tries >= _PATIENCE:
            limit = min(limit, (done + end) // 2)
    return fitting[end]


def _overlap_start(text: str, curve: TokenCurve, chunk: Chunk, overlap: int) -> Search[int]:
    """Where the last `overlap` tokens of `chunk` start: at a word, unless that gives under half."""
    earliest = curve.position_after(curve.tokens_before(chunk.end) - 2 * (overlap + _SLACK))
    earliest = max(earliest, chunk.start + 1)
    start, tokens = chunk.end, 0
    for starts_in in (word_starts, character_starts):
        starts = starts_in(text, earliest, start)
        low, high = 0, len(starts)
        while low < high:
            middle = (low + high) // 2
            if (found := (yield text[starts[middle] : chunk.end])) <= overlap:
                start, tokens, high = starts[middle], found, middle
            else:
                low = middle + 1
        if 2 * tokens >= overlap:
            break
    return start
