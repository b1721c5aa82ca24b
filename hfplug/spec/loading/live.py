"""Describe a running tokenizer of `tokenizers` or `transformers`."""

from dataclasses import replace
from typing import Any

from hfplug.errors import UnsupportedError
from hfplug.spec.loading.config import Config, live_config
from hfplug.spec.source import Source


def describe(tokenizer: Any) -> tuple[Source, Config]:
    if hasattr(tokenizer, "backend_tokenizer"):
        source = _copy(tokenizer.backend_tokenizer)
        # transformers sets the backend's flag at each call, so the backend's may be stale.
        split = bool(tokenizer.split_special_tokens)
        return replace(source, split_special_tokens=split), live_config(tokenizer)
    # The classes of `tokenizers.implementations` wrap the real thing.
    inner = getattr(tokenizer, "_tokenizer", tokenizer)
    if hasattr(inner, "encode_special_tokens") and hasattr(inner, "to_str"):
        return _copy(inner), {}
    raise TypeError(
        "Expected a tokenizers.Tokenizer, or a transformers tokenizer that is backed by one "
        f"(its is_fast is true), but got {type(tokenizer).__name__}. For a hub name or a path, "
        "use Tokenizer.from_pretrained."
    )


def _copy(tokenizer: Any) -> Source:
    try:
        return Source.from_live(tokenizer)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"hfplug cannot copy a tokenizer with {error}. Replace that component with one that "
            "is built into tokenizers, or use the tokenizer as it is."
        ) from None
