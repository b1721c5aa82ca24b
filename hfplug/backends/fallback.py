"""The backend for pipelines that the engine does not cover: `tokenizers` itself."""

from itertools import chain
from typing import Any

import numpy as np

from hfplug.arrays.flat import BARE, Bytes, Int32s, Int64s, Rows, RowTemplate, Texts, bounds_of
from hfplug.spec.source import Source

TEXT = -1  # where a template holds the text


class FallbackBackend:
    name = "tokenizers"
    may_refuse_text = True

    def __init__(self, source: Source) -> None:
        self._reference = source.reference()
        self._template = single_template(self._reference)
        self._reference.post_processor = None
        specials = tuple(token for token in self._template if token != TEXT)
        before = [*self._template, TEXT].index(TEXT)
        self.row_template = RowTemplate(specials[:before], specials[before:])

    def _layout(self, row_template: RowTemplate) -> list[int]:
        """A template may hold the text twice, which a row_template cannot say."""
        prefix, suffix = self.row_template.prefix, self.row_template.suffix
        if row_template.prefix == prefix and row_template.suffix[: len(suffix)] == suffix:
            return [*self._template, *row_template.suffix[len(suffix) :]]
        return [*row_template.prefix, *[TEXT] * self._template.count(TEXT), *row_template.suffix]

    def _encode(self, strings: list[str], row_template: RowTemplate) -> list[list[int]]:
        layout = self._layout(row_template)
        bodies = (
            row.ids[: row_template.limit] for row in self._reference.encode_batch_fast(strings)
        )
        return [
            list(chain.from_iterable(body if token == TEXT else [token] for token in layout))
            for body in bodies
        ]

    def encode(
        self, texts: Texts, row_template: RowTemplate = BARE, out: Int32s | None = None
    ) -> Rows:
        rows = self._encode(texts.strings(), row_template)
        return Rows(np.fromiter(chain.from_iterable(rows), np.int32), bounds_of(map(len, rows)))

    def count(self, texts: Texts) -> Int64s:
        return np.diff(self.encode(texts).bounds)

    def encode_one(self, text: bytes, row_template: RowTemplate = BARE) -> list[int]:
        return self._encode([text.decode()], row_template)[0]

    def next_cut(self, data: Bytes, start: int, end: int) -> int:
        return end


def single_template(reference: Any) -> list[int]:
    from tokenizers import Encoding

    marker = 2**32 - 1
    one_token = Encoding()
    one_token.pad(1, pad_id=marker)
    return [TEXT if token == marker else token for token in reference.post_process(one_token).ids]
