"""`sanitize_control_tokens`: a control token that a user typed is encoded as ordinary text.

As in transformers, such tokens go through the template between two private-use characters, and
the pieces between these markers are then encoded one by one.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from hfplug.arrays.flat import Texts
from hfplug.chat import sandbox
from hfplug.chat.masks import Mask, Spans, assistant_mask
from hfplug.chat.options import ChatError
from hfplug.core import Core
from hfplug.spec.source import Source

_OPEN, _CLOSE = "\U000f0000", "\U000f0001"
_MARKER = re.compile(f"[{_OPEN}{_CLOSE}]")

Pieces = list[str]  # the template's text and the user's tokens in turn; either may be empty


class Sanitizer:
    def __init__(self, source: Source, template: str, listed: tuple[str, ...] | None) -> None:
        added = {token["content"]: token["special"] for token in source.added_tokens()}
        if listed is None:
            literals = sandbox.literals(template)
            listed = tuple(token for token in added if token in literals and not token.isspace())
        controls = [token for token, special in added.items() if special or token in listed]
        self._control = re.compile(_any_of(controls))
        self._marked = re.compile(f"{_OPEN}({_any_of(list(added))}){_CLOSE}|{_MARKER.pattern}")

    def mark(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._control.sub(f"{_OPEN}\\g<0>{_CLOSE}", _MARKER.sub("", value))
        if isinstance(value, dict):
            return {key: self.mark(item) for key, item in value.items()}
        return list(map(self.mark, value)) if isinstance(value, list | tuple) else value

    def split(self, text: str, edges: list[int]) -> tuple[Pieces, list[int]]:
        """The pieces of a rendered text, and where its spans lie once the markers are gone."""
        markers = [found.start() for found in _MARKER.finditer(text)]
        pieces = [piece or "" for piece in self._marked.split(text)]
        return pieces, (edges - np.searchsorted(markers, edges)).tolist()


def sanitizer(core: Core, template: str) -> Sanitizer:
    listed = core.config.get("chat_control_tokens")
    return _cached(core.original_source, template, None if listed is None else tuple(listed))


_cached = lru_cache(maxsize=4)(Sanitizer)


def has_markers(text: str) -> bool:
    return _OPEN in text or _CLOSE in text


def _any_of(tokens: list[str]) -> str:
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def encode_pieces(core: Core, pieces: Pieces, edges: list[int]) -> tuple[list[int], Mask]:
    """The ids of one chat that holds a user's control tokens, and its assistant mask."""
    newline = core.backend.encode_one(b"\n")
    ids: list[int] = []
    masks = []
    start = 0
    for index, piece in enumerate(pieces):
        # After a newline, SentencePiece adds no space to a piece from the middle of the text.
        for lead in ("\n", "") if index and piece else ("",):
            shifted = [edge - start + len(lead) for edge in edges]
            found, mask = (_as_text if index % 2 else _as_usual)(core, lead + piece, shifted)
            skipped = len(newline) if lead else 0
            if found[:skipped] == newline[:skipped]:
                break
        if index % 2 and piece and core.token_id(piece) in found[skipped:]:
            raise ChatError(f"Cannot sanitize {piece!r}: the tokenizer makes it from plain text.")
        ids += found[skipped:]
        masks.append(mask[skipped:])
        start += len(piece)
    return ids, np.concatenate(masks)


def _as_usual(core: Core, text: str, edges: list[int]) -> tuple[list[int], Mask]:
    texts = Texts.from_strings([text])
    rows = core.encode(texts)
    return rows.ids.tolist(), assistant_mask(core, texts, rows, Spans.of([edges]))


def _as_text(core: Core, token: str, edges: list[int]) -> tuple[list[int], Mask]:
    """The engine always looks for added tokens, so these few characters go to `tokenizers`."""
    reference, words = core.reference, [token]
    if reference.normalizer is not None:
        words = [reference.normalizer.normalize_str(token)]
    if reference.pre_tokenizer is not None:
        words = [word for word, _ in reference.pre_tokenizer.pre_tokenize_str(words[0])]
    ids = [found.id for word in words for found in reference.model.tokenize(word)]
    spans = zip(edges[::2], edges[1::2], strict=True)
    return ids, np.full(len(ids), any(start < len(token) <= end for start, end in spans))
