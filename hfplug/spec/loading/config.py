"""The settings that transformers keeps beside a pipeline."""

import copy
from collections.abc import Mapping
from typing import Any, TypedDict, cast


class Config(TypedDict, total=False):
    """Under transformers' names. A setting that nothing states is absent."""

    # Manifests of version 1 hold a digest of the keys that end in "_token", so add no such key.
    bos_token: str
    eos_token: str
    pad_token: str
    unk_token: str
    special_tokens: dict[str, Any]  # read it with `named_tokens`
    extra_special_tokens: list[str]
    chat_template: Any  # read it with `chat_templates`
    chat_control_tokens: list[str]
    sanitize_control_tokens: bool
    model_input_names: list[str]
    model_max_length: float
    pad_token_type_id: int
    padding_side: str
    truncation_side: str


def make_config(settings: Mapping[str, Any], named: dict[str, Any], extra: list[str]) -> Config:
    """`named` is transformers' `special_tokens_map`, and `extra` the tokens with no name."""
    found = {key: value for key, value in settings.items() if not key.endswith("_token")}
    found |= {key: token for key, token in named.items() if token}
    found |= {"special_tokens": named, "extra_special_tokens": extra or None}
    found["sanitize_control_tokens"] = bool(found.get("sanitize_control_tokens")) or None
    config = {key: found[key] for key in Config.__annotations__ if found.get(key) is not None}
    return cast(Config, copy.deepcopy(config))  # a live tokenizer may change its own


def named_tokens(config: Config) -> dict[str, Any]:
    """The special tokens that transformers hands to a chat template."""
    return config.get("special_tokens", {})


def chat_templates(config: Config) -> dict[str, str]:
    """Each chat template by its name. One with no name is "default"."""
    stored = config.get("chat_template") or {}
    if isinstance(stored, list):
        return {entry["name"]: entry["template"] for entry in stored}
    return {"default": stored} if isinstance(stored, str) else dict(stored)
