"""Names that earlier releases wrote into pickles, or gave in their docs, and that have moved.

A pickle names the module of each function and class in it. Loading one imports `hfplug` first,
which puts a stand-in for each of these modules into `sys.modules`.
"""

import sys
from importlib import import_module
from types import ModuleType

_DATASETS = "hfplug.integrations.datasets"
# For each old module, where each of its names is now.
_MOVED: dict[str, dict[str, str]] = {
    "hfplug.assembly": {},
    "hfplug.assembly.options": {
        name: f"hfplug.postprocess.options:{name}" for name in ("Options", "Padding", "Truncation")
    },
    "hfplug.buffers": {"Frame": "hfplug.arrays.flat:RowTemplate"},
    "hfplug.training.greedy": {"GreedyTokenizer": "hfplug.tokenizer:_restore_greedy"},
    f"{_DATASETS}.counting": {"_Count": f"{_DATASETS}.count_fn:_Count"},
    f"{_DATASETS}.packing": {"_Pack": f"{_DATASETS}.pack_fn:_Pack"},
    f"{_DATASETS}.tokenizing": {"_Tokenize": f"{_DATASETS}.tokenize_fn:_Tokenize"},
    "hfplug.scheduling": {},
    "hfplug.scheduling.tasks": {"run_tasks": "hfplug.parallel.tasks.local:run_tasks"},
    "hfplug.scheduling.ray_tasks": {"private_nodes": "hfplug.parallel.tasks.ray:private_nodes"},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, new_name = _MOVED[self.__name__][name].partition(":")
        return getattr(import_module(module), new_name)


def register_old_modules() -> None:
    sys.modules.update({name: _OldModule(name) for name in _MOVED})
