"""What transformers' tokenizer classes have built in. scripts/probe_classes.py writes the data."""

import lzma
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from hfplug.spec.document import Json, parse

_GENERIC = ("TokenizersBackend", "PythonBackend", "PreTrainedTokenizer", "MistralCommonBackend")


@dataclass(frozen=True)
class TokenizerClass:
    defaults: Json = field(default_factory=dict)  # settings that no file need state
    options: list[str] = field(default_factory=list)  # the pipeline's options that it follows
    rebuilds: bool = False  # whether it makes its own pipeline, and adds every token anew


def class_name(settings: Json, model: Json) -> str:
    """The class that a tokenizer_config.json or a config.json names, or else the model's usual."""
    stated = settings.get("tokenizer_class") or model.get("tokenizer_class")
    name = stated or _table()["model_types"].get(model.get("model_type"), "")
    return str(name).removesuffix("Fast")


def tokenizer_class(settings: Json, model: Json, byte_level: bool) -> TokenizerClass:
    """The class that AutoTokenizer takes, given a tokenizer_config.json and a config.json."""
    table, name = _table(), class_name(settings, model)
    usual = table["model_types"].get(model.get("model_type"))
    is_stated = settings.get("tokenizer_class") or model.get("tokenizer_class")
    if is_stated and "auto_map" not in settings:
        if model.get("model_type") in table["often_misnamed"]:
            name = usual
        elif usual in _GENERIC or (name == "LlamaTokenizer" and byte_level):
            return TokenizerClass()
    return TokenizerClass(**table["classes"].get(name, {}))


@cache
def _table() -> Json:
    return parse(lzma.decompress(Path(__file__).with_name("classes.json.xz").read_bytes()))
