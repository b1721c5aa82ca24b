"""Whether this engine is the mypyc build."""

from typing import Final

COMPILED: Final = not __file__.endswith(".py")
