"""Names that earlier releases wrote into pickles, or gave in their docs, and that have moved.

A pickle names the module of each function and class in it. Loading one imports `hfplug` first,
which puts a stand-in for each of these modules into `sys.modules`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def _find(place: str) -> Any:
    module, _, name = place.partition(":")
    return getattr(import_module(f"hfplug.{module}"), name)


class _Fields(list[Any]):
    """A dataclass of the first release, as the list of its fields."""

    __setstate__ = list.extend


class _Backend:
    def __setstate__(self, state: Any) -> None:
        self.backend = _find("integrations.transformers.plugging:_rebuild")(*state).backend


class _Function:
    """A map function of the first release. It passes all on to one of today's."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        tok, target = state.pop("tokenizer"), state.pop("target", None)
        if "frame" in state:
            name, (prefix, suffix, _) = "pack_fn", state.pop("frame")
            added = bool(prefix or suffix[:-1])
            state |= {"eos_token": suffix[-1], "add_special_tokens": added}
            del state["pad_id"]
        elif "options" in state:
            name, state = "tokenize_fn", _tokenize_arguments(state)
        else:
            name = "count_fn"
        if target:
            labels = target.function.arguments
            state |= {"text_target": labels["column"], "text_pair_target": labels["text_pair"]}
            state["max_target_length"] = labels["max_length"]
        restore = _find("integrations.datasets.map_function:_restore")
        self.tokenizer, self.__name__ = tok, name
        self.function = restore(name, tok, state, target and target.tokenizer)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __reduce__(self) -> Any:
        return self.function.__reduce__()


def _tokenize_arguments(state: dict[str, Any]) -> dict[str, Any]:
    add_special_tokens, truncation, padding, columns = state["options"]
    arguments = {name: state[name] for name in ("column", "nulls", "verify")}
    arguments |= {"text_pair": state["pair"], "is_split_into_words": state["in_words"]}
    arguments |= {"add_special_tokens": add_special_tokens, "truncation": False, "max_length": None}
    for name in ("token_type_ids", "attention_mask", "special_tokens_mask", "length"):
        arguments[f"return_{name}"] = name in columns
    arguments["return_offsets_mapping"] = "offset_mapping" in columns
    arguments["return_overflowing_tokens"] = "overflow_to_sample_mapping" in columns
    if padding:
        names = ("max_length", "pad_to_multiple_of", "padding_side", "pad_token")
        arguments |= zip(names, (*padding[:3], padding[4]), strict=True)
        arguments["padding"] = "longest" if padding[0] is None else "max_length"
    if truncation:
        names = ("max_length", "truncation", "stride", "truncation_side")
        arguments |= zip(names, truncation, strict=True)
    return arguments


# For each old module, each of its names: a stand-in, or the place where it is now.
_MOVED: dict[str, dict[str, Any]] = {
    "hfplug.assembly": {},
    "hfplug.assembly.options": dict.fromkeys(("Options", "Padding", "Truncation"), _Fields),
    "hfplug.buffers": {"Frame": _Fields},
    "hfplug.training.greedy": {"GreedyTokenizer": "tokenizer:_restore_greedy"},
    "hfplug.integrations.datasets.counting": {"_Count": _Function},
    "hfplug.integrations.datasets.packing": {"_Pack": _Function},
    "hfplug.integrations.datasets.tokenizing": {"_Tokenize": _Function},
    "hfplug.integrations.transformers.copying": {"ExactBackend": _Backend},
    "hfplug.corpus.statistics.stats": {
        "Stats": "corpus.results:Stats",
        "Document": "corpus.stats.figures:Document",
    },
    "hfplug.corpus.statistics.estimate": {
        "Estimate": "corpus.results:Estimate",
        "Moments": "corpus.stats.estimate:Moments",
    },
    "hfplug.corpus.statistics.comparison": {"Comparison": "corpus.results:Comparison"},
    "hfplug.corpus.statistics.tally": {"Tally": "corpus.stats.value_counts:ValueCounts"},
    "hfplug.corpus.statistics.skips": {"Skipped": "corpus.stats.skips:Skipped"},
    "hfplug.corpus.statistics.vocabulary": {
        "Vocabulary": "corpus.stats.tokenizer_info:TokenizerInfo"
    },
    "hfplug.scheduling": {},
    "hfplug.scheduling.tasks": {"run_tasks": "parallel.tasks.local:run_tasks"},
    "hfplug.scheduling.ray_tasks": {"private_nodes": "parallel.tasks.ray:private_nodes"},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        now = _MOVED[self.__name__][name]
        return _find(now) if isinstance(now, str) else now


def register_old_modules() -> None:
    sys.modules.update({name: _OldModule(name) for name in _MOVED})
