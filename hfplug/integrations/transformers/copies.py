"""Copy a transformers tokenizer with no change to what it does.

The backend's own pickle rounds Unigram's scores, which changes T5's ids, renumbers added tokens,
and drops the methods that a class has set on the instance, as CLIP does for `decode`.
"""

import copy
from contextlib import suppress
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

from hfplug.spec.source import Source

Copies = dict[int, Any]  # by the id of each original, as in `copy.deepcopy`


def describe_backend(backend: Any) -> tuple[Source, Any, Any, dict[str, Any]]:
    sampling = {name: getattr(backend.model, name, None) for name in ("alpha", "nbest_size")}
    return Source.from_live(backend), backend.truncation, backend.padding, sampling


def rebuild_backend(source: Source, truncation: Any, padding: Any, sampling: dict[str, Any]) -> Any:
    backend = source.reference()
    if truncation:
        backend.enable_truncation(**truncation)
    if padding:
        backend.enable_padding(**padding)
    for name, value in sampling.items():
        if value is not None:
            setattr(backend.model, name, value)
    return backend


def shallow_copy(tokenizer: Any, state: dict[str, Any]) -> Any:
    """A shallow copy, with `state` as its attributes."""
    copied = object.__new__(type(tokenizer))
    vars(copied).update(_rebound_all(state, {id(tokenizer): copied}))
    return copied


def deep_copy(tokenizer: Any, state: dict[str, Any], copies: Copies) -> Any:
    """A deep copy, with copies of `state` as its attributes."""
    from hfplug.integrations.transformers.fingerprints import mark_leftovers

    backend = tokenizer.backend_tokenizer
    copies[id(backend)] = copied_backend = rebuild_backend(*describe_backend(backend))
    copies[id(tokenizer)] = copied = object.__new__(type(tokenizer))
    mark_leftovers(state)
    vars(copied).update(_rebound_all(copy.deepcopy(state, copies), copies))
    vars(copied_backend).update(_rebound_all(vars(backend), copies))
    return copied


def _rebound_all(attributes: dict[str, Any], copies: Copies) -> dict[str, Any]:
    return {name: _rebound(value, copies, set()) for name, value in attributes.items()}


def _rebound(value: Any, copies: Copies, seen: set[int]) -> Any:
    """A method or closure that acts on an original, made to act on its copy."""
    if isinstance(value, MethodType) and id(value.__self__) in copies:
        return MethodType(value.__func__, copies[id(value.__self__)])
    if isinstance(value, BuiltinMethodType) and id(value.__self__) in copies:
        copied = copies[id(value.__self__)]
        return getattr(type(copied), value.__name__).__get__(copied)
    if not isinstance(value, FunctionType) or not value.__closure__ or id(value) in seen:
        return value
    cells = tuple(_rebound_cell(cell, copies, seen | {id(value)}) for cell in value.__closure__)
    if all(new is old for new, old in zip(cells, value.__closure__, strict=True)):
        return value
    function = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, cells)
    function.__kwdefaults__ = value.__kwdefaults__
    vars(function).update(vars(value))
    return function


def _rebound_cell(cell: CellType, copies: Copies, seen: set[int]) -> CellType:
    with suppress(ValueError):  # an empty cell
        old = cell.cell_contents
        if (new := _rebound(copies.get(id(old), old), copies, seen)) is not old:
            return CellType(new)
    return cell
