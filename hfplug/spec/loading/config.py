"""The settings that transformers keeps beside a tokenizer.json. None of them changes an id."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from hfplug.errors import TokenizerFileError
from hfplug.spec.loading.class_defaults import class_defaults


class Config(TypedDict, total=False):
    """Under transformers' names. A setting that nothing states is absent."""

    bos_token: str
    eos_token: str
    pad_token: str
    unk_token: str
    chat_template: Any  # a text, or several by name
    model_input_names: list[str]
    model_max_length: float
    pad_token_type_id: int
    padding_side: str
    truncation_side: str


def _known_settings(get: Callable[[str], Any]) -> Config:
    config = {name: get(name) for name in Config.__annotations__ if get(name) is not None}
    for name, token in config.items():
        if name.endswith("_token"):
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


def _read_settings(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return {key: value for key, value in dict(json.loads(path.read_bytes())).items() if value}
    except (ValueError, TypeError) as error:
        raise TokenizerFileError(
            f"{path} is damaged: {error}. Download or save it again, or load the tokenizer.json "
            "alone with Tokenizer.from_file."
        ) from None
