"""Refuse the texts that Code Llama's class would rearrange for infilling."""

import re
from typing import Any

import numpy as np

from hfplug.arrays.flat import Texts
from hfplug.backends.native import NativeBackend
from hfplug.engine.tables import Tables


class FillTokenGuard(NativeBackend):
    """transformers rearranges such a text alone, but not in a batch, so no ids would be right."""

    def __init__(self, tables: Tables, fill_token: str) -> None:
        super().__init__(tables)
        self.may_refuse_text = True
        self._fill_token = fill_token
        self._pattern = re.compile(re.escape(fill_token.encode()))

    def encode(self, texts: Texts, *args: Any, **kwargs: Any) -> Any:
        return super().encode(self._checked(texts), *args, **kwargs)

    def count(self, texts: Texts) -> Any:
        return super().count(self._checked(texts))

    def align(self, texts: Texts, *args: Any, **kwargs: Any) -> Any:
        return super().align(self._checked(texts), *args, **kwargs)

    def encode_one(self, text: bytes, *args: Any, **kwargs: Any) -> list[int]:
        if self._pattern.search(text):
            raise self._error()
        return super().encode_one(text, *args, **kwargs)

    def _checked(self, texts: Texts) -> Texts:
        bounds = texts.bounds
        for found in self._pattern.finditer(texts.data.data, int(bounds[0]), int(bounds[-1])):
            if found.end() <= bounds[np.searchsorted(bounds, found.start(), "right")]:
                raise self._error()
        return texts

    def _error(self) -> ValueError:
        return ValueError(
            f"A text holds {self._fill_token}, around which transformers rearranges it for "
            "infilling. hfplug.plug(tokenizer) does that too. To read it as ordinary text, pass "
            "the tokenizer.json or tokenizer.backend_tokenizer."
        )
