"""What transformers' tokenizer classes have built in. scripts/probe_classes.py writes the data."""

import lzma
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from hfplug.spec.document import Json, parse

CHARSMAP = "_spm_precompiled_charsmap"  # a switch: whether the file has a Precompiled normalizer
_GENERIC = ("TokenizersBackend", "PythonBackend", "PreTrainedTokenizer", "MistralCommonBackend")


@dataclass(frozen=True)
class TokenizerClass:
    name: str = "PreTrainedTokenizerFast"
    defaults: Json = field(default_factory=dict)  # settings that no file need state
    options: list[str] = field(default_factory=list)  # those that set one field of a component
    rebuilds: bool = False  # whether it makes its own pipeline, and adds every token anew
    languages: list[str] = field(default_factory=list)  # options that choose a language's tokens
    switches: dict[str, bool] = field(default_factory=dict)  # those that choose a pipeline
    pipelines: list[Json] = field(default_factory=list)  # by the switches, read as binary digits

    def pipeline(self, settings: Json) -> Json:
        """The normalizer, the pre-tokenizer and the model's options that the class builds."""
        number = 0
        for name, default in self.switches.items():
            number = 2 * number + bool(default if settings.get(name) is None else settings[name])
        return self.pipelines[number]


def class_named(name: str) -> TokenizerClass:
    found = _table()["classes"].get(name)
    return TokenizerClass(name, **found) if found else TokenizerClass()


def probed_release() -> str:
    """The start of the versions of transformers that the table describes, such as "5.27."."""
    return str(_table()["release"])


def class_name(settings: Json, model: Json) -> str:
    """The class that a tokenizer_config.json or a config.json names, or else the model's usual."""
    stated = settings.get("tokenizer_class") or model.get("tokenizer_class")
    name = stated or _table()["model_types"].get(model.get("model_type"), "")
    return str(name).removesuffix("Fast")


def tokenizer_class(settings: Json, model: Json, byte_level: bool, repo: str) -> TokenizerClass:
    """The class that AutoTokenizer takes, given a tokenizer_config.json and a config.json."""
    table, name = _table(), class_name(settings, model)
    usual = table["model_types"].get(model.get("model_type"))
    is_stated = settings.get("tokenizer_class") or model.get("tokenizer_class")
    is_listed = any(fnmatch(repo.lower(), pattern) for pattern in table["generic_names"])
    if is_listed and "auto_map" not in settings:
        return TokenizerClass()
    if is_stated and "auto_map" not in settings:
        if model.get("model_type") in table["often_misnamed"]:
            name = usual
        elif usual in _GENERIC or (name == "LlamaTokenizer" and byte_level):
            return TokenizerClass()
    return class_named(name)


@cache
def _table() -> Json:
    return parse(lzma.decompress(Path(__file__).with_name("classes.json.xz").read_bytes()))
