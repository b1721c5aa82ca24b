"""Describe a running tokenizer of `tokenizers` or `transformers`."""

from dataclasses import replace
from typing import Any

from hfplug.errors import UnsupportedError
from hfplug.spec import installed
from hfplug.spec.loading.config import Config, make_config
from hfplug.spec.source import Source

_ONLY_CHECKS = {"_encode_plus", "_batch_encode_plus"}  # as many classes of transformers 4 have
_ENCODING_METHODS = {"__call__", "encode", "encode_plus", "batch_encode_plus", *_ONLY_CHECKS}
_ENCODING_METHODS |= {"_call_one", "_convert_encoding", "_switch_to_input_mode"}
_BASE_CLASSES = ("TokenizersBackend", "PreTrainedTokenizerFast")
_SAMPLE = " Two  wörds,\n中文的词 12"


def describe(tokenizer: Any) -> tuple[Source, Config]:
    installed.checked_version()
    if hasattr(tokenizer, "backend_tokenizer"):
        source = _copy(tokenizer.backend_tokenizer)
        # transformers sets the backend's flag at each call, so the backend's may be stale.
        split = bool(tokenizer.split_special_tokens)
        config = live_config(tokenizer)
        fill_token = str(getattr(tokenizer, "fill_token", None) or "")
        return replace(source, split_special_tokens=split, fill_token=fill_token), config
    # The classes of `tokenizers.implementations` wrap the real thing.
    inner = getattr(tokenizer, "_tokenizer", tokenizer)
    if hasattr(inner, "encode_special_tokens") and hasattr(inner, "to_str"):
        return _copy(inner), {}
    raise TypeError(
        "Expected a tokenizers.Tokenizer, or a transformers tokenizer that is backed by one "
        f"(its is_fast is true), but got {type(tokenizer).__name__}. For a hub name or a path, "
        "use Tokenizer.from_pretrained."
    )


def live_config(tokenizer: Any) -> Config:
    settings = {key: getattr(tokenizer, key, None) for key in Config.__annotations__}
    named = tokenizer.special_tokens_map
    # transformers 4 keeps the tokens with no name in the map.
    extra = named.get("additional_special_tokens") or settings["extra_special_tokens"]
    return make_config(settings, named, list(map(str, extra)) if isinstance(extra, list) else [])


def prepare_for_copying(tokenizer: Any) -> None:
    """Let a class with code of its own set its backend up, and refuse one that does more."""
    classes = type(tokenizer).__mro__
    base = next((at for at, cls in enumerate(classes) if cls.__name__ in _BASE_CLASSES), 0)
    own = [cls for cls in classes[:base] if vars(cls).keys() & _ENCODING_METHODS]
    if own and (cause := _difference(tokenizer, own)):
        raise UnsupportedError(
            f"hfplug cannot copy the ids of this {classes[0].__name__}, since the class {cause}. "
            "hfplug.plug(tokenizer) keeps what it does. For the ids of its backend alone, pass "
            "tokenizer.backend_tokenizer."
        )


def _difference(tokenizer: Any, own: list[type]) -> str | None:
    users = [cls for cls in own if not cls.__module__.startswith("transformers.")]
    if any(vars(cls).keys() & _ENCODING_METHODS != {"_switch_to_input_mode"} for cls in users):
        return "has its own code for encoding"
    if all(vars(cls).keys() & _ENCODING_METHODS == _ONLY_CHECKS for cls in own):
        return None
    try:
        # A call also makes a translation model's backend mark its texts as the source language.
        ids = tokenizer([_SAMPLE])["input_ids"][0]
    except Exception:  # as LayoutLM's, which needs boxes
        return "takes more than a text"
    same = ids == tokenizer.backend_tokenizer.encode(_SAMPLE).ids
    return None if same else "changes the text or the ids around it"


def _copy(tokenizer: Any) -> Source:
    try:
        return Source.from_live(tokenizer)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"hfplug cannot copy a tokenizer with {error}. Replace that component with one that "
            "is built into tokenizers, or use the tokenizer as it is."
        ) from None
