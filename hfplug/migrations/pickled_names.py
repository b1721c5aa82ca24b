"""Answer to the module and class names that the pickles of earlier releases hold.

Loading such a pickle imports `hfplug` first, which calls `install`. Nothing else is imported until
an old name is asked for.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# For each module under `hfplug`, what stands for its old names: a key of `hfplug.pickling`, or a
# module and a name in it.
_GONE_MODULES: dict[str, dict[str, str]] = {
    "assembly": {},
    "assembly.options": dict.fromkeys(
        ("Options", "Padding", "Truncation"), "migrations.pickles:Fields"
    ),
    "buffers": {"Frame": "migrations.pickles:Fields"},
    "training.greedy": {"GreedyTokenizer": "greedy tokenizer"},
    "integrations.datasets.counting": {"_Count": "migrations.pickles:FirstMapFunction"},
    "integrations.datasets.packing": {"_Pack": "migrations.pickles:FirstMapFunction"},
    "integrations.datasets.tokenizing": {"_Tokenize": "migrations.pickles:FirstMapFunction"},
    "integrations.transformers.copying": {"ExactBackend": "migrations.pickles:FirstBackend"},
    "corpus.statistics.stats": {
        "Stats": "migrations.statistics:FirstStats",
        "Document": "corpus.stats.figures:Document",
    },
    "corpus.statistics.estimate": {
        "Estimate": "corpus.results:Estimate",
        "Moments": "corpus.stats.estimate:Moments",
    },
    "corpus.statistics.comparison": {"Comparison": "corpus.results:Comparison"},
    "corpus.statistics.tally": {"Tally": "corpus.stats.value_counts:ValueCounts"},
    "corpus.statistics.skips": {"Skipped": "corpus.stats.skips:Skipped"},
    "corpus.statistics.vocabulary": {"Vocabulary": "corpus.stats.tokenizer_info:TokenizerInfo"},
}
# The same for modules that are still there.
_GONE_NAMES: dict[str, dict[str, str]] = {
    "tokenizer": {
        "_restore": "migrations.pickles:restore_tokenizer",
        "_restore_greedy": "greedy tokenizer",
    },
    "corpus.results": {"_restore": "statistics"},
    "integrations.datasets.map_function": {"_restore": "migrations.pickles:restore_function"},
    "integrations.datasets.packed_stream": {"_tables": "migrations.packed_streams:unused"},
    "integrations.datasets.stream_internals": {
        "DerivedTables": "migrations.packed_streams:DerivedTables",
        "_numbered": "migrations.packed_streams:unused",
    },
    "integrations.transformers.plugging": {"_attach": "plugged tokenizer", "_rebuild": "backend"},
}


def install() -> None:
    for path in _GONE_MODULES:
        sys.modules[f"hfplug.{path}"] = _with_old_names(ModuleType(f"hfplug.{path}"))
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Has the modules of `_GONE_NAMES` loaded as usual, but with their old names."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != "hfplug" or module not in _GONE_NAMES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _with_old_names(ModuleType(spec.name))


def _with_old_names(module: ModuleType) -> ModuleType:
    vars(module)["__getattr__"] = partial(_find, module.__name__)
    return module


def _find(module: str, name: str) -> Any:
    place = (_GONE_MODULES | _GONE_NAMES)[module.removeprefix("hfplug.")].get(name)
    if place is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, found = place.partition(":")
    if found:
        return getattr(import_module(f"hfplug.{home}"), found)
    return import_module("hfplug.pickling").builder(place)
