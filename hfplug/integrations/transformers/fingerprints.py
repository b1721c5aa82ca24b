"""Make a plugged tokenizer quick for `datasets` to fingerprint.

Each `Dataset.map` hashes the tokenizer's `__dict__`, which takes longer than to encode 10 MB. So
what decides no id is skipped, and the backend is represented by the digest that its core has.
"""

import io
import pickle
import sys
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from tokenizers import Tokenizer

from hfplug.integrations.transformers.internals import LEFTOVERS

_hooks: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by the id of the owner's backend


def prepare_to_hash(hook: Any) -> None:
    """Hashing meets the hook before the rest, since it takes the attributes in sorted order."""
    if works_with_datasets():
        _hooks[id(hook.owner.backend_tokenizer)] = hook


def works_with_datasets() -> bool:
    """Whether `datasets` is in use. If so, it is taught to hash and write what is ours."""
    return "datasets" in sys.modules and _teach_datasets()


@cache
def _teach_datasets() -> bool:
    from hfplug.integrations.datasets_internals import IS_KNOWN, hash_as

    hash_as(_LeftoverDict, lambda leftover: "")
    hash_as(_LeftoverList, lambda leftover: "")
    hash_as(Tokenizer, _describe_backend)
    return IS_KNOWN


def _describe_backend(backend: Any) -> Any:
    hook = _hooks.pop(id(backend), None)
    return hook.describe_backend() if hook and hook.owner.backend_tokenizer is backend else None


def mark_leftovers(state: dict[str, Any]) -> None:
    """Wrap what decides no id in a tokenizer's `__dict__`. It is then quick to copy, too."""
    for name, value in state.items():
        if name in LEFTOVERS and type(value) in (dict, list):
            state[name] = _LeftoverDict(value) if type(value) is dict else _LeftoverList(value)


class _LeftoverDict(dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps({key: self[key] for key in sorted(self)}),)


class _LeftoverList(list[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps(list(self)),)


def _dumps(value: Any) -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5)
    pickler.fast = True  # no memo, so equal values give equal bytes
    pickler.dump(value)
    return file.getvalue()
