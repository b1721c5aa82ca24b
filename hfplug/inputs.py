"""From whatever holds users' texts to one UTF-8 buffer."""

from typing import Any

from hfplug.buffers import Texts


def as_texts(texts: Any) -> Texts:
    return Texts.from_strings(texts.to_pylist() if hasattr(texts, "to_pylist") else texts)
