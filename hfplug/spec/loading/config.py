"""The settings that transformers keeps beside a tokenizer.json. None of them changes an id."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hfplug.errors import TokenizerFileError
from hfplug.spec.loading.class_defaults import class_defaults

Config = dict[str, Any]

_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")
_SETTINGS = (
    "chat_template",
    "model_input_names",
    "model_max_length",
    "pad_token_type_id",
    "padding_side",
    "truncation_side",
)


def _known_settings(get: Callable[[str], Any]) -> Config:
    config = {name: get(name) for name in (*_TOKENS, *_SETTINGS) if get(name) is not None}
    for name in config.keys() & _TOKENS:
        token = config[name]
        config[name] = token["content"] if isinstance(token, dict) else str(token)
    # Through JSON, so that nothing is shared with a live tokenizer that may change.
    copy: Config = json.loads(json.dumps(config))
    return copy


def live_config(tokenizer: Any) -> Config:
    return _known_settings(lambda name: getattr(tokenizer, name, None))


def stored_config(find: Callable[[str], Path | None]) -> Config:
    """Read the settings of a saved tokenizer. `find` gives the path of a file, if there is one."""
    stored = _read_settings(find("special_tokens_map.json"))
    stored |= _read_settings(find("tokenizer_config.json"))
    if template := find("chat_template.jinja"):
        stored["chat_template"] = template.read_text("utf-8")
    about = stored if "tokenizer_class" in stored else _read_settings(find("config.json"))
    defaults = class_defaults(about.get("tokenizer_class"), about.get("model_type"))
    return _known_settings((defaults | stored).get)


def _read_settings(path: Path | None) -> Config:
    if path is None:
        return {}
    try:
        return {key: value for key, value in dict(json.loads(path.read_bytes())).items() if value}
    except (ValueError, TypeError) as error:
        raise TokenizerFileError(
            f"{path} is damaged: {error}. Download or save it again, or load the tokenizer.json "
            "alone with Tokenizer.from_file."
        ) from None
