"""Make a plugged tokenizer quick for `datasets` to fingerprint.

A transformers tokenizer keeps the vocabulary and merges that it was built from. Each
`Dataset.map` walks them with dill, in Python, which takes longer than we take to encode tens of
megabytes. These containers give dill one string of bytes in their place.
"""

import io
import pickle
from typing import Any


class _QuickDict(dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps({key: self[key] for key in sorted(self)}),)


class _QuickList(list[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps(list(self)),)


def quicken(state: dict[str, Any]) -> None:
    """Wrap the large private tables of a tokenizer's `__dict__`."""
    for name, value in state.items():
        if name.startswith(("_vocab", "_merges")) and type(value) in (dict, list):
            state[name] = _QuickDict(value) if type(value) is dict else _QuickList(value)


def _dumps(value: Any) -> bytes:
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5)
    pickler.fast = True  # no memo, so equal values give equal bytes
    pickler.dump(value)
    return file.getvalue()
