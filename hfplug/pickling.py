"""The one module that hfplug's pickles name, so that every other file can move.

A pickle holds a version, a key of `_BUILDERS` and the builder's arguments.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from hfplug.version import ENGINE_VERSION

VERSION = 3
# Keys are stored, and never change. Each value says where that builder is.
_BUILDERS = {
    "source": "hfplug.spec.source:Source",
    "tiktoken source": "hfplug.spec.tiktoken.encoding:TiktokenSource",
    "core": "hfplug.core:Core",
    "greedy core": "hfplug.greedy:GreedyCore",
    "tokenizer": "hfplug.tokenizer:Tokenizer",
    "greedy tokenizer": "hfplug.tokenizer:greedy_tokenizer",
    "plugged tokenizer": "hfplug.integrations.transformers.plugging:restore_plugged",
    "backend": "hfplug.integrations.transformers.plugging:restore_backend",
    "map function": "hfplug.integrations.datasets.map_function:restore_function",
    "statistics": "hfplug.corpus.results:restore_statistics",
    "packed stream": "hfplug.integrations.datasets.packed_stream:PackedBlocks",
    "blocks of a stream": "hfplug.integrations.datasets.packed_stream:packed_blocks",
    "plan": "hfplug.corpus.plan.plan:restore_plan",
    "output": "hfplug.corpus.write.result:Output",
    "verification": "hfplug.verification.comparison:Verification",
    "comparison with AutoTokenizer": "hfplug.verification.comparison:AutoComparison",
    "mismatch": "hfplug.verification.mismatch:Mismatch",
    "set BPE": "hfplug.training.sets.model:restore_set_bpe",
}
_KEYS = {place: key for key, place in _BUILDERS.items()}


def reduced(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for an object that `build(*args, **kwargs)` makes.

    A builder that is not listed, such as a user's subclass, is pickled by its own name.
    """
    key = _KEYS.get(f"{build.__module__}:{build.__qualname__}", build)
    # The engine's version is there for `datasets`, which hashes the pickle of a user's function.
    return restore, (VERSION, key, args, kwargs, ENGINE_VERSION)


def restore(version: int, key: Any, args: tuple[Any, ...], kwargs: dict[str, Any], _: str) -> Any:
    if version > VERSION:
        raise ValueError(f"This pickle has version {version}, and needs a newer hfplug.")
    return (builder(key) if isinstance(key, str) else key)(*args, **kwargs)


def builder(key: str) -> Any:
    module, _, name = _BUILDERS[key].partition(":")
    return getattr(import_module(module), name)
