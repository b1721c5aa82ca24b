"""What the `map` that calls a function will do with its result.

`datasets` does not tell a function which columns the user removes, and one that changes the number
of rows must know. So this reads the arguments from the call stack. It changes nothing there.
"""

import sys
from dataclasses import dataclass
from types import FrameType


@dataclass(frozen=True)
class CallingMap:
    is_stream: bool
    is_direct: bool  # no function of the user's stands between the map and hfplug's
    removed: list[str]  # the user's `remove_columns`
    kept: list[str]  # the input columns that the map puts beside those of a returned mapping


def calling_map() -> CallingMap | None:
    """The innermost call from `datasets`, if it is that of a map's function."""
    frame: FrameType | None = sys._getframe(1)
    is_direct = True
    while frame and not _module_of(frame).startswith("datasets."):
        is_direct &= _module_of(frame).startswith(("hfplug.", "functools"))
        frame = frame.f_back
    if frame is None:
        return None
    match _module_of(frame), frame.f_code.co_name:
        case "datasets.iterable_dataset", "apply_function" | "_iter_arrow":
            is_stream, names = True, frame.f_locals.get("inputs", ())
            removed = getattr(frame.f_locals.get("self"), "remove_columns", None)
        case "datasets.arrow_dataset", "apply_function":
            is_stream, names = False, frame.f_locals.get("inputs")
            if not hasattr(names, "keys_to_format"):  # a function may delete from a lazy batch
                names = getattr(frame.f_locals.get("pa_inputs"), "column_names", ())
            removed = _caller_named("_map_single", frame).f_locals.get("remove_columns")
        case _:
            return None
    removed = list(removed or ())
    return CallingMap(is_stream, is_direct, removed, [n for n in names if n not in removed])


def _caller_named(name: str, frame: FrameType) -> FrameType:
    while frame.f_back and frame.f_code.co_name != name:
        frame = frame.f_back
    return frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
