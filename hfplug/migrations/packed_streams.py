"""Version 1 of a packed stream: its saved states and its pickles."""

import json
from typing import Any

from hfplug.pickling import builder

_REBATCHED = "RebatchedArrowExamplesIterable"


def upgrade_state(state: dict[str, Any]) -> None:
    """Version 1 counted blocks from the start of the stream, and had no checkpoint.

    It read a stream without features as Python lists. Their size decides where a buffer ends, so
    the rest of that epoch is read in the same way.
    """
    state.update(type="PackedBlocks", checkpoint=json.dumps({"as_lists": True}))


def fit_to_steps(state: Any, step: Any) -> Any:
    """The saved state of `step`, with a level for each step that version 1 did not have.

    Version 1 did not know its features. `datasets` rebatches a stream that does in more places.
    """
    if state is None:
        return None
    kind, source = type(step).__name__, getattr(step, "ex_iterable", None)
    if kind == "InterleavedShardsExamplesIterable":  # its state is that of a step that it makes
        source = step._interleave_shards()  # noqa: SLF001
    if state.get("type") != kind:
        state = state if source is None else fit_to_steps(state, source)
        return {"type": kind, "examples_iterable": state} if kind == _REBATCHED else state
    fitted = dict(state)
    for key in state.keys() & {"examples_iterable", "previous_state"}:
        fitted[key] = fit_to_steps(state[key], source)
    for key in state.keys() & {"ex_iterables", "previous_states"}:
        fitted[key] = list(map(fit_to_steps, state[key], step.ex_iterables))
    return fitted


class DerivedTables:
    """Unpickling turns this into today's iterable."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        blocks = builder("blocks of a stream")(state["_stream"], **state["_make"].keywords)
        self.__class__ = type(blocks)
        vars(self).update(vars(blocks))


def unused(*args: Any, **kwargs: Any) -> None:
    """Stands for the functions that such a pickle names."""
