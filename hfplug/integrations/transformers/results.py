"""Encode by a recipe, and return what transformers would."""

from itertools import repeat
from typing import Any

import numpy as np
from transformers import BatchEncoding

from hfplug.core import Core
from hfplug.postprocess.arrays import to_arrays
from hfplug.postprocess.batch import assemble
from hfplug.postprocess.encodings import Call, LazyEncoding
from hfplug.postprocess.lists import to_lists
from hfplug.postprocess.recipe import Recipe
from hfplug.postprocess.short import encode_short
from hfplug.postprocess.sides import Side

_TENSOR_TYPES = ("np", "pt")


def encode_sample(
    core: Core, recipe: Recipe, texts: tuple[str, ...], return_tensors: Any
) -> tuple[Any, list[int]]:
    """The result for one short text or pair, and the length of its row."""
    data: dict[str, Any] = encode_short(core, recipe, texts)
    lengths = [len(data["input_ids"])]
    if return_tensors is not None:
        data = {name: row if name == "length" else [row] for name, row in data.items()}
        if return_tensors in _TENSOR_TYPES:
            arrays = {name: np.array(rows, np.int64) for name, rows in data.items()}
            data, return_tensors = _as_tensors(arrays, return_tensors), None
    encodings = [LazyEncoding(Call(core, recipe, texts, None), 0)]
    return _wrap(data, encodings, len(texts), return_tensors), lengths


def encode_sides(
    core: Core, recipe: Recipe, sides: list[Side], batched: bool, return_tensors: Any
) -> tuple[Any, list[int]]:
    """The result, and the length of each of its rows."""
    batch = assemble(core, recipe, sides)
    lengths = batch.per_row("length").tolist()
    # These come first: they set off the garbage collector, which would walk the lists.
    call = Call(core, recipe, sides, batch)
    encodings = list(map(LazyEncoding, repeat(call), range(len(lengths))))
    if return_tensors in _TENSOR_TYPES and (arrays := to_arrays(batch)):
        data, return_tensors = _as_tensors(arrays, return_tensors), None
    else:
        data = to_lists(batch)
        if not batched and return_tensors is None and not recipe.overflow:
            data = {name: rows if name == "length" else rows[0] for name, rows in data.items()}
    return _wrap(data, encodings, len(sides), return_tensors), lengths


def _as_tensors(arrays: dict[str, Any], kind: str) -> dict[str, Any]:
    if kind == "np":
        return arrays
    import torch

    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _wrap(data: dict[str, Any], encodings: Any, sequences: int, convert_to: Any) -> Any:
    result = BatchEncoding(None, encodings, n_sequences=sequences)
    result.data = data  # the constructor would copy it, key by key
    # What is left for transformers to convert: ragged rows, and other kinds of tensor.
    return result if convert_to is None else result.convert_to_tensors(convert_to)
