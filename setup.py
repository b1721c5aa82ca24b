"""Compile the engine with mypyc. HFPLUG_COMPILE=0 installs the plain source instead."""

import os
from pathlib import Path

from setuptools import Extension, setup


def compiled_engine() -> list[Extension]:
    from mypyc.build import mypycify

    modules = sorted(str(path) for path in Path("hfplug/engine").rglob("*.py"))
    modules = [module for module in modules if not module.endswith("__init__.py")]
    # One unit, so that calls between the engine's modules are plain C calls.
    options = ["--config-file=", "--follow-imports=skip"]
    return mypycify([*options, *modules], group_name="hfplug.engine.compiled")


setup(ext_modules=[] if os.environ.get("HFPLUG_COMPILE") == "0" else compiled_engine())
