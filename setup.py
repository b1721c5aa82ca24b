"""Compile the engine with mypyc. HFPLUG_COMPILE=0 installs the plain source instead."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Error paths make mypyc's smallest functions look too large to inline. And where GCC vectorizes
# loads from a table, fewer of them wait for memory at once.
GCC_OPTIONS = [
    "--param=max-inline-insns-auto=120",
    "--param=inline-unit-growth=200",
    "--param=large-function-growth=400",
    "-fno-tree-vectorize",
]
NO_COMPILER = (
    "hfplug's engine needs a C compiler, and there is no {!r}. Install one, install a wheel of "
    "hfplug, or set HFPLUG_COMPILE=0 for an engine that is right but slow."
)


def compiled_engine() -> list[Extension]:
    from mypyc.build import mypycify

    paths = sorted(Path("hfplug/engine").rglob("*.py"))
    modules = [path.as_posix() for path in paths if path.name not in ("__init__.py", "tables.py")]
    # One unit, so that calls between the engine's modules are plain C calls.
    options = ["--config-file=", "--follow-imports=skip"]
    return mypycify([*options, *modules], group_name="hfplug.engine.compiled", debug_level="0")


class BuildEngine(build_ext):
    """Adds GCC's options where the compiler is GCC, which on macOS even `gcc` is not."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "unix":
            command = [*self.compiler.compiler_so, "-dM", "-E", "-"]
            if not shutil.which(command[0]):
                raise SystemExit(NO_COMPILER.format(command[0]))
            macros = subprocess.check_output(command, input=b"")
            if b"__GNUC__" in macros and b"__clang__" not in macros:
                for extension in self.extensions:
                    extension.extra_compile_args = [*extension.extra_compile_args, *GCC_OPTIONS]
        super().build_extensions()


setup(
    ext_modules=[] if os.environ.get("HFPLUG_COMPILE") == "0" else compiled_engine(),
    cmdclass={"build_ext": BuildEngine},
)
