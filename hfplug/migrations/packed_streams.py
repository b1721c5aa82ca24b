"""Version 1 of a packed stream: its saved states and its pickles."""

import json
from typing import Any

from hfplug.pickling import builder


def upgrade_state(state: dict[str, Any]) -> None:
    """Version 1 counted blocks from the start of the stream, and had no checkpoint.

    It read a stream without features as Python lists. Their size decides where a buffer ends, so
    the rest of that epoch is read in the same way.
    """
    state.update(type="PackedBlocks", checkpoint=json.dumps({"as_lists": True}))


class DerivedTables:
    """Unpickling turns this into today's iterable."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        blocks = builder("blocks of a stream")(state["_stream"], **state["_make"].keywords)
        self.__class__ = type(blocks)
        vars(self).update(vars(blocks))


def unused(*args: Any, **kwargs: Any) -> None:
    """Stands for the functions that such a pickle names."""
