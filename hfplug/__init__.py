"""Tokenize datasets with the exact ids of Hugging Face `tokenizers`, many times faster."""

from importlib import import_module
from typing import TYPE_CHECKING

from hfplug import errors as errors
from hfplug.migrations.pickled_names import install as _open_old_pickles

if TYPE_CHECKING:
    from hfplug.corpus.plan.plan import Plan as Plan
    from hfplug.corpus.plan.planning import plan_shards as plan_shards
    from hfplug.corpus.results import load_stats as load_stats
    from hfplug.corpus.statistics import stats as stats
    from hfplug.corpus.write.mix import mix as mix
    from hfplug.corpus.write.run import tokenize as tokenize
    from hfplug.engine.build_info import COMPILED as COMPILED
    from hfplug.integrations.datasets.chat_fn import chat_fn as chat_fn
    from hfplug.integrations.datasets.chunk_fn import chunk_fn as chunk_fn
    from hfplug.integrations.datasets.count_fn import count_fn as count_fn
    from hfplug.integrations.datasets.pack import pack as pack
    from hfplug.integrations.datasets.pack_fn import pack_fn as pack_fn
    from hfplug.integrations.datasets.preference_fn import preference_fn as preference_fn
    from hfplug.integrations.datasets.tokenize_fn import tokenize_fn as tokenize_fn
    from hfplug.integrations.patching import patch as patch
    from hfplug.integrations.transformers.collator import collator as collator
    from hfplug.integrations.transformers.plugging import plug as plug
    from hfplug.tokenizer import Tokenizer as Tokenizer
    from hfplug.training.sets.model import SetBPE as SetBPE
    from hfplug.training.sets.trainer import train_set_bpe as train_set_bpe
    from hfplug.training.text.trainer import train_bpe as train_bpe
    from hfplug.verification.comparison import verify as verify

# Each of these is imported on first use, so that `import hfplug` costs nothing.
_HOMES = {
    "COMPILED": "hfplug.engine.build_info",
    "Plan": "hfplug.corpus.plan.plan",
    "SetBPE": "hfplug.training.sets.model",
    "Tokenizer": "hfplug.tokenizer",
    "chat_fn": "hfplug.integrations.datasets.chat_fn",
    "chunk_fn": "hfplug.integrations.datasets.chunk_fn",
    "collator": "hfplug.integrations.transformers.collator",
    "count_fn": "hfplug.integrations.datasets.count_fn",
    "load_stats": "hfplug.corpus.results",
    "mix": "hfplug.corpus.write.mix",
    "pack": "hfplug.integrations.datasets.pack",
    "pack_fn": "hfplug.integrations.datasets.pack_fn",
    "patch": "hfplug.integrations.patching",
    "plan_shards": "hfplug.corpus.plan.planning",
    "plug": "hfplug.integrations.transformers.plugging",
    "preference_fn": "hfplug.integrations.datasets.preference_fn",
    "stats": "hfplug.corpus.statistics",
    "tokenize": "hfplug.corpus.write.run",
    "tokenize_fn": "hfplug.integrations.datasets.tokenize_fn",
    "train_bpe": "hfplug.training.text.trainer",
    "train_set_bpe": "hfplug.training.sets.trainer",
    "verify": "hfplug.verification.comparison",
}
__all__ = list(_HOMES)
_open_old_pickles()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hfplug' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
