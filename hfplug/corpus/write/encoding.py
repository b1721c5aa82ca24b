"""Moved to `Core.id_limit`."""

from hfplug.core import Core


def id_limit(core: Core) -> int:
    return core.id_limit
