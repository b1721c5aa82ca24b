"""Turn encoded rows into what transformers would return."""

import sys
from importlib import import_module
from itertools import repeat
from typing import Any

import numpy as np
from transformers import BatchEncoding

from hfplug.core import Core
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, encode_short
from hfplug.postprocess.encodings import DeferredAlignment, LazyEncoding
from hfplug.postprocess.lists import to_lists
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences

_TENSOR_TYPES = ("np", "pt")


def short_result(
    core: Core, spec: RowSpec, texts: tuple[str, ...], return_tensors: Any
) -> tuple[Any, int]:
    """The result for one short text or pair, and the length of its row."""
    data: dict[str, Any] = encode_short(core, spec, texts)
    length = len(data["input_ids"])
    if return_tensors is not None:
        data = {name: row if name == "length" else [row] for name, row in data.items()}
        if return_tensors in _TENSOR_TYPES:
            data, return_tensors = _as_tensors(data, return_tensors), None
    encodings = [LazyEncoding(DeferredAlignment(core, spec, texts, None), 0)]
    return wrap(data, encodings, len(texts), return_tensors), length


def batch_result(
    core: Core,
    spec: RowSpec,
    inputs: list[Sequences],
    batch: EncodedBatch,
    return_tensors: Any,
    batched: bool = True,
) -> Any:
    # These come first: they set off the garbage collector, which would walk the lists.
    alignment = DeferredAlignment(core, spec, inputs, batch)
    encodings = list(map(LazyEncoding, repeat(alignment), range(len(batch))))
    if return_tensors in _TENSOR_TYPES and (matrices := _matrices(batch)):
        return wrap(_as_tensors(matrices, return_tensors), encodings, len(inputs), None)
    if "datasets" in sys.modules:
        import_module("hfplug.integrations.datasets.internals")  # for its writer
    data = to_lists(batch, spec.options.columns)
    if not batched and return_tensors is None and not spec.overflow:
        data = {name: rows if name == "length" else rows[0] for name, rows in data.items()}
    return wrap(data, encodings, len(inputs), return_tensors)


def wrap(data: dict[str, Any], encodings: Any, n_sequences: int, return_tensors: Any) -> Any:
    result = BatchEncoding(None, encodings, n_sequences=n_sequences)
    result.data = data  # the constructor would copy it, key by key
    # What is left for transformers to convert: ragged rows, and other kinds of tensor.
    return result if return_tensors is None else result.convert_to_tensors(return_tensors)


def _matrices(batch: EncodedBatch) -> dict[str, Any]:
    """Nothing if the rows are ragged or empty."""
    width = int(batch.bounds[1])
    if width == 0 or (batch.column("length") != width).any():
        return {}
    columns = {name: batch.column(name) for name in batch.spec.options.columns}
    return {
        name: values if name in PER_ROW else values.reshape(-1, width, *values.shape[1:])
        for name, values in columns.items()
    }


def _as_tensors(columns: dict[str, Any], kind: str) -> dict[str, Any]:
    arrays = {name: np.array(values, np.int64) for name, values in columns.items()}
    if kind == "np":
        return arrays
    import torch

    return {name: torch.from_numpy(array) for name, array in arrays.items()}
