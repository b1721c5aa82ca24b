"""Turn encoded rows into what transformers would return."""

from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from transformers import BatchEncoding

from hfplug.core import Core
from hfplug.integrations.lazy import UnreadColumn
from hfplug.integrations.transformers.fingerprints import works_with_datasets
from hfplug.integrations.transformers.internals import LazyBatchEncoding
from hfplug.parallel.batch.pending import Pending
from hfplug.postprocess.batch import PER_ROW, EncodedBatch, encode_short
from hfplug.postprocess.encodings import DeferredAlignment, LazyEncoding
from hfplug.postprocess.lists import Column, to_lists
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences

_TENSOR_TYPES = ("np", "pt")
_LAZY_FROM = 1 << 14  # ids in a batch; fewer become lists in a fraction of a millisecond


def short_result(
    core: Core, spec: RowSpec, texts: tuple[str, ...], return_tensors: Any, batched: bool
) -> tuple[Any, int]:
    """The result for one short text or pair, and the length of its row."""
    data: dict[str, Any] = encode_short(core, spec, texts)
    length = len(data["input_ids"])
    if batched or return_tensors is not None:
        data = {name: row if name == "length" else Column([row]) for name, row in data.items()}
        if return_tensors in _TENSOR_TYPES:
            data, return_tensors = _as_tensors(data, return_tensors), None
    encodings = [LazyEncoding(DeferredAlignment(core, spec, texts, None), 0)]
    return wrap(data, encodings, len(texts), return_tensors), length


def is_inside_map() -> bool:
    """Whether `Dataset.map` will take the result, and has later batches to read meanwhile."""
    if not works_with_datasets():
        return False
    from hfplug.integrations.datasets_internals import writer_is_open

    return writer_is_open.get()


def batch_result(
    core: Core,
    spec: RowSpec,
    inputs: list[Sequences],
    pending: Pending[EncodedBatch],
    return_tensors: Any,
    batched: bool = True,
) -> Any:
    rows = len(pending.result() if pending.done else inputs[0].texts)
    make_encodings = partial(_encodings, core, spec, inputs, pending, rows)
    for_datasets = batched and return_tensors is None and works_with_datasets()
    if for_datasets and (not pending.done or len(pending.result().ids) >= _LAZY_FROM):
        columns = {name: _unread(pending, name, rows) for name in spec.options.columns}
        return LazyBatchEncoding.of(columns, make_encodings, len(inputs))
    batch = pending.result()
    encodings = make_encodings()  # first: they set off the garbage collector, which walks lists
    if return_tensors in _TENSOR_TYPES and (matrices := _matrices(batch)):
        return wrap(_as_tensors(matrices, return_tensors), encodings, len(inputs), None)
    data = to_lists(batch, spec.options.columns)
    if not batched and return_tensors is None and not spec.overflow:
        data = {name: rows if name == "length" else rows[0] for name, rows in data.items()}
    return wrap(data, encodings, len(inputs), return_tensors)


def wrap(data: dict[str, Any], encodings: Any, n_sequences: int, return_tensors: Any) -> Any:
    result = BatchEncoding(None, encodings, n_sequences=n_sequences)
    result.data = data  # the constructor would copy it, key by key
    # What is left for transformers to convert: ragged rows, and other kinds of tensor.
    return result if return_tensors is None else result.convert_to_tensors(return_tensors)


def _encodings(
    core: Core, spec: RowSpec, inputs: list[Sequences], batch: Pending[EncodedBatch], rows: int
) -> list[LazyEncoding]:
    alignment = DeferredAlignment(core, spec, inputs, batch.result() if spec.offsets else None)
    return list(map(LazyEncoding, repeat(alignment), range(rows)))


def _unread(batch: Pending[EncodedBatch], name: str, rows: int) -> UnreadColumn:
    from hfplug.postprocess.arrow import arrow_column

    column = UnreadColumn(
        name,
        rows,
        lambda: to_lists(batch.result(), (name,))[name],
        lambda: arrow_column(batch.result(), name),
    )
    column.pending_bytes = batch.nbytes
    return column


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
