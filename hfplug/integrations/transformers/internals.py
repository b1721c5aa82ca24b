"""All that leans on the internals of transformers.

All encoding in a tokenizer that is backed by `tokenizers` passes through one private method, which
`plug` shadows with an attribute of the instance. A class that does it otherwise is left alone.
"""
# ruff: noqa: SLF001

import io
import pickle
from typing import Any

from transformers import PreTrainedTokenizerFast

from hfplug.errors import UnsupportedError

ENCODE = "_encode_plus"
BACKEND = "_tokenizer"
# The hook does the work of these, so a class that has its own version is not covered.
_REPLACED = (ENCODE, "_convert_encoding", "set_truncation_and_padding")


def check_class(kind: type) -> None:
    if not issubclass(kind, PreTrainedTokenizerFast):
        raise UnsupportedError(f"{kind.__name__}, which is not backed by `tokenizers`")
    for name in _REPLACED:
        if getattr(kind, name) is not getattr(PreTrainedTokenizerFast, name):
            raise UnsupportedError(f"{kind.__name__}, which has its own {name}")


def in_target_mode(tokenizer: Any, build: Any) -> Any:
    """`build(tokenizer)` while a translation model's tokenizer marks the target language."""
    tokenizer._switch_to_target_mode()
    try:
        return build(tokenizer)
    finally:
        tokenizer._switch_to_input_mode()


def warn_if_too_long(tokenizer: Any, length: int, verbose: bool) -> None:
    tokenizer._eventual_warn_about_too_long_sequence(range(length), None, verbose)


def quicken_fingerprint(state: dict[str, Any]) -> None:
    """Wrap the vocabulary and merges that a tokenizer was built from, and keeps in its `__dict__`.

    Each `Dataset.map` would walk them with dill, which takes longer than encoding 10 MB does.
    """
    for name, value in state.items():
        if name.startswith(("_vocab", "_merges")) and type(value) in (dict, list):
            state[name] = _QuickDict(value) if type(value) is dict else _QuickList(value)


class _QuickDict(dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps({key: self[key] for key in sorted(self)}),)


class _QuickList(list[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps(list(self)),)


def _dumps(value: Any) -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5)
    pickler.fast = True  # no memo, so equal values give equal bytes
    pickler.dump(value)
    return file.getvalue()
