"""`tokenize_fn`: the columns that a transformers tokenizer gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from hfplug.buffers import Frame, Rows, bounds_of
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Batch
from hfplug.integrations.datasets.lazy_columns import Columns
from hfplug.integrations.datasets.map_function import MapFunction
from hfplug.outputs import list_array

_TRUNCATES = {True: True, "longest_first": True, "only_first": True}
_TRUNCATES |= {False: False, "do_not_truncate": False}
_NO_MODEL_LIMIT = 10**20  # transformers takes a larger model_max_length to mean that none is known


def tokenize_fn(
    tok: Any,
    column: str = "text",
    *,
    add_special_tokens: bool = True,
    truncation: bool | str | None = None,
    max_length: int | None = None,
    return_attention_mask: bool | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map` that adds "input_ids" and the model's other inputs.

    The options are those of a transformers tokenizer. `nulls="empty"` treats null rows as empty
    text. `verify=0.01` compares that share of the documents with `tokenizers`.
    """
    function = _Tokenize(tok, column, nulls, verify)
    config = function.tokenizer._config
    names = config.get("model_input_names", ["attention_mask"])
    function.type_ids = "token_type_ids" in names
    function.mask = (
        "attention_mask" in names if return_attention_mask is None else return_attention_mask
    )
    frame = function.tokenizer._frame(add_special_tokens)
    function.frame = replace(frame, limit=_limit(frame, truncation, max_length, config))
    return function


def _limit(
    frame: Frame, truncation: bool | str | None, max_length: int | None, config: dict[str, Any]
) -> int | None:
    if truncation is None:
        truncation = max_length is not None
    if truncation not in _TRUNCATES:
        raise ValueError(f"truncation must be one of {list(_TRUNCATES)}, not {truncation!r}.")
    if max_length is None:
        max_length = config.get("model_max_length")
    if not _TRUNCATES[truncation] or max_length is None or max_length > _NO_MODEL_LIMIT:
        return None
    room = max_length - len(frame.prefix) - len(frame.suffix)
    return room if room >= 0 else None


class _Tokenize(MapFunction):
    __name__ = "tokenize_fn"
    frame: Frame
    type_ids: bool
    mask: bool

    def columns(self, batch: Batch) -> Columns:
        texts = self.texts(batch, self.column)
        if self.tokenizer._config.get("truncation_side") == "left" and self.frame.limit:
            rows = _keep_last(self.encode(texts, replace(self.frame, limit=None)), self.frame)
        else:
            rows = self.encode(texts, self.frame)
        columns = {"input_ids": list_array(rows.ids, rows.bounds)}
        if self.type_ids:
            columns["token_type_ids"] = list_array(np.zeros(len(rows.ids), np.int8), rows.bounds)
        if self.mask:
            columns["attention_mask"] = list_array(np.ones(len(rows.ids), np.int8), rows.bounds)
        return columns


def _keep_last(rows: Rows, frame: Frame) -> Rows:
    lengths = np.diff(rows.bounds)
    excess = np.maximum(lengths - len(frame.prefix) - len(frame.suffix) - (frame.limit or 0), 0)
    at = np.arange(len(rows.ids)) - np.repeat(rows.bounds[:-1] + len(frame.prefix), lengths)
    return Rows(
        rows.ids[(at < 0) | (at >= np.repeat(excess, lengths))], bounds_of(lengths - excess)
    )
