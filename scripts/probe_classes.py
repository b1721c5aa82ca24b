"""Write the settings that are built into each tokenizer class of transformers.

Importing transformers takes seconds and is optional, so hfplug reads them from a table. Run
`python scripts/probe_classes.py` after moving to a new release of transformers.
"""

import base64
import inspect
import itertools
import json
import lzma
from pathlib import Path

import transformers
from tokenizers import AddedToken, Tokenizer
from transformers.models.auto import tokenization_auto as auto

from hfplug.spec.document import components
from hfplug.spec.loading.classes import CHARSMAP
from hfplug.spec.loading.overrides import OPTIONS

FILE = Path(__file__).parent.parent / "hfplug" / "spec" / "loading" / "classes.json.xz"
USUAL = {
    "model_input_names": ["input_ids", "attention_mask"],
    "pad_token_type_id": 0,
    "padding_side": "right",
    "truncation_side": "right",
}
PADDING = {"pad_token": "<stored>", "pad_type_id": 0, "direction": "right", "length": None}
LANGUAGES = ("src_lang", "tgt_lang", "legacy_behaviour", "language", "predict_timestamps")


def some_charsmap():
    normalizer = json.loads(Tokenizer.from_pretrained("google-t5/t5-small").to_str())["normalizer"]
    return base64.b64decode(normalizer["precompiled_charsmap"])


# Arguments that may change a class's normalizer or pre-tokenizer, and their values.
SWITCHES = {
    **dict.fromkeys(("add_prefix_space", "legacy", "do_lower_case", "keep_accents"), (False, True)),
    **dict.fromkeys(("remove_space", "split_by_punct", "clean_text"), (False, True)),
    CHARSMAP: (None, some_charsmap()),
}


def follows(cls, option):
    stage, kind, field = OPTIONS[option]

    def result(value):
        part = json.loads(cls(**{option: value}).backend_tokenizer.to_str())[stage] or {}
        parts = part.get("pretokenizers") or part.get("normalizers") or [part]
        return [part[field] for part in parts if part.get("type") == kind]

    return result(True) == [True] and result(False) == [False]


def pipelines(cls, options):
    """The switches that matter, with their defaults, and the pipeline for each set of values."""

    def pipeline(**given):
        document = json.loads(cls(**given).backend_tokenizer.to_str())
        for part in components(document["normalizer"]):
            part.pop("precompiled_charsmap", None)  # each model brings its own
        model = {k: v for k, v in document["model"].items() if k not in ("vocab", "merges")}
        return {stage: document[stage] for stage in ("normalizer", "pre_tokenizer")} | {
            "model": model
        }

    usual, switches = pipeline(), {}
    for name in sorted((SWITCHES.keys() & inspect.signature(cls).parameters) - set(options)):
        off, on = (pipeline(**{name: value}) for value in SWITCHES[name])
        if off != on:
            switches[name] = on == usual
    choices = itertools.product(*(SWITCHES[name] for name in switches))
    found = [pipeline(**dict(zip(switches, values, strict=True))) for values in choices]
    return {"switches": switches, "pipelines": found}


def describe(cls):
    try:
        tokenizer = cls()
    except (TypeError, ValueError, ImportError):  # it needs a vocabulary, or another package
        given = {key: each.default for key, each in inspect.signature(cls).parameters.items()}
        tokens = {k: v for k, v in given.items() if k.endswith("_token") and isinstance(v, str)}
        return {"defaults": tokens, "options": [], "rebuilds": "__init__" in vars(cls)}
    defaults = {key: getattr(tokenizer, key) for key in USUAL}
    defaults = {key: value for key, value in defaults.items() if value != USUAL[key]}
    for name, token in tokenizer.special_tokens_map.items():
        given = tokenizer.init_kwargs.get(name)
        defaults[name] = given.__getstate__() if isinstance(given, AddedToken) else token
    if cls(tokenizer_padding=PADDING | {"pad_to_multiple_of": None}).pad_token is None:
        defaults["pad_token"] = None  # the class hides the one that a tokenizer.json stores
    options = [option for option in OPTIONS if follows(cls, option)]
    rebuilds = "__init__" in vars(cls)
    return {
        "defaults": defaults,
        "options": options,
        "rebuilds": rebuilds,
        "languages": [name for name in LANGUAGES if name in inspect.signature(cls).parameters],
        **(pipelines(cls, options) if rebuilds else {}),
    }


def probe():
    names = [name for name in dir(transformers) if name.endswith("Tokenizer")]
    classes = {name: getattr(transformers, name) for name in names}
    by_model_type = auto.TOKENIZER_MAPPING_NAMES.items()
    return {
        "classes": {
            name: describe(cls)
            for name, cls in classes.items()
            if issubclass(cls, transformers.PreTrainedTokenizerFast)
        },
        "model_types": {key: name.removesuffix("Fast") for key, name in by_model_type if name},
        "often_misnamed": sorted(auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS),
        "generic_names": sorted(auto.MODEL_IDS_TO_TOKENIZERS_BACKEND),
        "release": ".".join(transformers.__version__.split(".")[:2]) + ".",
    }


if __name__ == "__main__":
    FILE.write_bytes(lzma.compress(json.dumps(probe()).encode()))
