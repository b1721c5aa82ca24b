"""Turn what the pickles of earlier releases hold into today's objects."""

from collections.abc import Callable
from typing import Any

from hfplug.pickling import builder
from hfplug.tokenizer import core_of

# Options that a pickle lacks, where today's default would change what it does.
_EARLIER_DEFAULTS = {"chat_fn": {"allow_dropped": True}, "preference_fn": {"allow_dropped": True}}


def restore_tokenizer(
    build: Callable[..., Any], source: Any, config: dict[str, Any], workers: int | None, _: str
) -> Any:
    # The first release kept the named tokens only under their own keys.
    named = {key: token for key, token in config.items() if key.endswith("_token")}
    return build(source, {"special_tokens": named} | config if named else config, workers=workers)


def restore_function(name: str, tok: Any, arguments: dict[str, Any], target: Any) -> Any:
    arguments = _EARLIER_DEFAULTS.get(name, {}) | arguments
    if arguments.get("max_length") is None and "model_max_length" not in core_of(tok).config:
        # With no length to go by, it neither cut nor padded to one.
        if arguments.get("truncation"):
            arguments["truncation"] = False
        if arguments.get("padding") == "max_length":
            arguments["padding"] = False
    return builder("map function")(name, tok, arguments, target)


class Fields(list[Any]):
    """A dataclass of the first release, as the list of its fields."""

    __setstate__ = list.extend


class FirstBackend:
    def __setstate__(self, state: Any) -> None:
        self.backend = builder("backend")(*state).backend


class FirstMapFunction:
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
        self.tokenizer, self.__name__ = tok, name
        self.function = restore_function(name, tok, state, target and target.tokenizer)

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
