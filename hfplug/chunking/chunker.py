"""Chunk a batch of documents, with all their searches in step."""

from numbers import Integral
from typing import Any

from hfplug.arrays.flat import Texts
from hfplug.chunking.estimates import SegmentCounts
from hfplug.chunking.search import Chunk, NoRoomError, Search, find_chunks
from hfplug.core import Core

_WHOLE_BYTES_PER_TOKEN = 2  # a document this short for its limit nearly always fits


class Chunker:
    def __init__(self, core: Core, max_tokens: int, overlap: int, special_tokens: int) -> None:
        _check_count("max_tokens", max_tokens)
        _check_count("overlap", overlap)
        self._core, self._special_tokens = core, special_tokens
        self._room, self._overlap = int(max_tokens) - special_tokens, int(overlap)
        beside = f", beside {special_tokens} special token(s)" * bool(special_tokens)
        if self._room < 1:
            raise ValueError(f"max_tokens={max_tokens} leaves no room for text{beside}. Raise it.")
        if overlap >= self._room:
            raise ValueError(
                f"overlap={overlap} leaves no room for new text in max_tokens={max_tokens}"
                f"{beside}. Keep it under {self._room}."
            )

    def chunks(self, texts: Texts, strings: list[str]) -> list[list[Chunk]]:
        """The chunks of each document. `strings` are the same documents, decoded."""
        whole_bytes = min(_WHOLE_BYTES_PER_TOKEN * self._room, texts.nbytes)
        counts = SegmentCounts(self._core, texts, whole_bytes)
        chunks: list[list[Chunk]] = [[] for _ in strings]
        searches: dict[int, Search[list[Chunk]]] = {}
        known = zip(strings, counts.totals.tolist(), counts.is_exact.tolist(), strict=True)
        for row, (text, tokens, is_exact) in enumerate(known):
            if not is_exact or tokens > self._room:
                searches[row] = find_chunks(text, counts.curve(row), self._room, self._overlap)
            elif text:
                chunks[row].append(Chunk(0, len(text), tokens))

        answers: list[Any] = [None] * len(searches)
        while searches:
            questions = []
            for (row, search), answer in zip(list(searches.items()), answers, strict=True):
                try:
                    questions.append(search.send(answer))
                except StopIteration as finished:
                    chunks[row] = finished.value
                    del searches[row]
                except NoRoomError as error:
                    raise ValueError(self._no_room(strings[row], row, *error.args)) from None
            answers = self._core.count(Texts.from_strings(questions)).tolist()
        return chunks

    def _no_room(self, text: str, row: int, chunk: Chunk) -> str:
        tokens = chunk.tokens + self._special_tokens
        return (
            f"The character {text[chunk.start]!r}, at {chunk.start:,} in row {row} of this batch, "
            f"takes {tokens} tokens by itself, special ones included. So it cannot fit in a chunk: "
            f"raise max_tokens to {tokens} or more."
        )


def _check_count(name: str, value: object) -> None:
    if type(value) is bool or not (isinstance(value, Integral) and int(value) >= 0):
        raise ValueError(f"{name} is a whole number of tokens, not {value!r}.")
