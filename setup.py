"""Compile the engine with mypyc. HFPLUG_COMPILE=0 installs the plain source instead."""

import os
import sys
from pathlib import Path

from setuptools import Extension, setup

# Error paths make mypyc's smallest functions look too large to inline. And where GCC vectorizes
# loads from a table, fewer of them wait for memory at once.
GCC_OPTIONS = [
    "--param=max-inline-insns-auto=120",
    "--param=inline-unit-growth=200",
    "--param=large-function-growth=400",
    "-fno-tree-vectorize",
]


def compiled_engine() -> list[Extension]:
    from mypyc.build import mypycify

    paths = sorted(Path("hfplug/engine").rglob("*.py"))
    modules = [str(path) for path in paths if path.name not in ("__init__.py", "tables.py")]
    # One unit, so that calls between the engine's modules are plain C calls.
    options = ["--config-file=", "--follow-imports=skip"]
    extensions = mypycify([*options, *modules], group_name="hfplug.engine.compiled")
    if sys.platform == "linux":
        for extension in extensions:
            extension.extra_compile_args = [*extension.extra_compile_args, *GCC_OPTIONS]
    return extensions


setup(ext_modules=[] if os.environ.get("HFPLUG_COMPILE") == "0" else compiled_engine())
