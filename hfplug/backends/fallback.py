"""The backend for pipelines that the engine does not cover: `tokenizers` itself."""

from itertools import chain

import numpy as np

from hfplug.buffers import BARE, Bytes, Frame, Int64s, Rows, Texts, bounds_of
from hfplug.spec.source import Source


class FallbackBackend:
    name = "tokenizers"

    def __init__(self, source: Source) -> None:
        self._reference = source.reference()
        self.special_frame = self._find_special_frame()

    def _find_special_frame(self) -> Frame:
        from tokenizers import Encoding

        marker = 2**31 - 1
        one_token = Encoding()
        one_token.pad(1, pad_id=marker)
        ids = self._reference.post_process(one_token).ids
        at = ids.index(marker)
        return Frame(tuple(ids[:at]), tuple(ids[at + 1 :]))

    def _encode(self, strings: list[str], frame: Frame) -> list[list[int]]:
        encodings = self._reference.encode_batch_fast(strings, add_special_tokens=False)
        return [[*frame.prefix, *row.ids[: frame.limit], *frame.suffix] for row in encodings]

    def encode(self, texts: Texts, frame: Frame = BARE) -> Rows:
        rows = self._encode(texts.strings(), frame)
        return Rows(np.fromiter(chain.from_iterable(rows), np.int32), bounds_of(map(len, rows)))

    def count(self, texts: Texts) -> Int64s:
        return np.diff(self.encode(texts).bounds)

    def encode_one(self, text: bytes, frame: Frame = BARE) -> list[int]:
        return self._encode([text.decode()], frame)[0]

    def next_cut(self, data: Bytes, start: int, end: int) -> int:
        return end
