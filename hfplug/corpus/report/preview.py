"""Single documents for a terminal: their tokens, or their text with the trained parts marked."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from hfplug.core import Core
from hfplug.corpus.display import visible
from hfplug.spec.byte_tokens import from_byte_level

_CONTEXT = 8  # ids that are decoded before a stretch, as a decoder treats the first ones specially


@dataclass(frozen=True)
class Preview:
    place: str
    ids: NDArray[Any]
    trained: NDArray[np.bool_] | None = None
    shows_tokens: bool = False  # with their boundaries, in place of the decoded text
    is_whole: bool = True


def print_preview(preview: Preview, core: Core, max_tokens: int) -> None:
    """The marks stand in the margin, where no document's text can imitate them."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    ids, trained = preview.ids, preview.trained
    counts = f"{len(ids):,} tokens" if preview.is_whole else f"over {len(ids):,} tokens"
    if trained is not None:
        counts += f", {np.count_nonzero(trained):,} trained"
    console.print(f"{visible(preview.place)}: {counts}", style="bold")
    changes = [] if trained is None else (np.flatnonzero(np.diff(trained)) + 1).tolist()
    bar = "|" if console.options.ascii_only else "│"
    for start, end in pairwise(sorted({0, *changes, len(ids)})):
        margin, style = "  ", None
        if trained is not None:
            margin, style = ("  TRAINED > ", "green") if trained[start] else ("  ignored   ", "dim")
        for first, last, left_out in _stretches(start, end, max_tokens, preview.is_whole):
            if preview.shows_tokens:
                lines = _lines(_tokens(core, ids[first:last].tolist(), bar))
            else:
                lines = _lines(_text(core, ids, first, last))
            for line in lines:
                console.print(margin + line, style=style)
            if left_out:
                console.print(
                    f"... {left_out:,} tokens" if preview.is_whole else "...", style="dim"
                )


def _stretches(start: int, end: int, most: int, has_end: bool) -> list[tuple[int, int, int]]:
    """What to show of a run, each with the number of tokens left out after it."""
    if end - start <= most:
        return [(start, end, 0)]
    tail = most // 4 * has_end
    return [(start, start + most - tail, end - start - most), (end - tail, end, 0)]


def _text(core: Core, ids: NDArray[Any], start: int, end: int) -> str:
    earlier = max(0, start - _CONTEXT)
    before, through = (
        str(core.reference.decode(ids[earlier:stop].tolist(), skip_special_tokens=False))
        for stop in (start, end)
    )
    # `before` ends in a replacement character if `start` lies inside a character.
    return through.removeprefix(before if through.startswith(before) else before.rstrip("\ufffd"))


def _tokens(core: Core, ids: list[int], bar: str) -> str:
    """A character that takes several tokens stands in the last of them."""
    vocabulary = core.vocabulary
    tokens = [vocabulary.tokens.get(token_id, f"<id {token_id}>") for token_id in ids]
    if vocabulary.byte_level:
        decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        tokens = [decode(from_byte_level(token)) for token in tokens]
    return "".join(token.replace(bar, f"\\{bar}") + bar for token in tokens)


def _lines(text: str) -> Iterator[str]:
    """Each line with its line break written out, so that none can be overlooked."""
    *lines, last = text.split("\n")
    yield from (visible(line + "\n") for line in lines)
    if last:
        yield visible(last)
