"""`pack_fn`: documents end to end, cut into blocks of one length."""

import warnings
from numbers import Integral
from typing import Any, Literal

import numpy as np

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import RowTemplate
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.tokenizer import core_of

Remainder = Literal["drop", "keep", "pad"]

_IGNORED_LABEL = -100  # the loss of a transformers model skips it
_MAX_BLOCK_SIZE = 2**30
_NOTABLE_SHARE = 0.05


@map_function
def pack_fn(
    tok: Any,
    column: str = "text",
    *,
    block_size: int = 1024,
    remainder: Remainder = "drop",
    eos_token: str | int | None = None,
    add_special_tokens: bool = True,
    return_attention_mask: bool = True,
    return_labels: bool = False,
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map` that joins documents and cuts them into blocks of ids.

    Map it with `batched=True` and `remove_columns=ds.column_names`: it changes the number of rows.

    Each document ends with one end-of-text id: that of `eos_token`, or else the tokenizer's own.
    `remainder` says what becomes of a batch's last, short block. "pad" fills it on the right with
    the padding token, or with the end-of-text token if there is none. `return_labels` adds
    "labels", which are the ids with -100 for padding. `nulls` and `verify` are as in `count_fn`.
    """
    if not isinstance(block_size, Integral) or not 0 < block_size <= _MAX_BLOCK_SIZE:
        raise ValueError(
            f"block_size must be an integer from 1 to {_MAX_BLOCK_SIZE:,}, not {block_size!r}."
        )
    if remainder not in ("drop", "keep", "pad"):
        raise ValueError(f'remainder must be "drop", "keep" or "pad", not {remainder!r}.')
    if isinstance(eos_token, bool | np.bool_):
        raise TypeError(
            f"eos_token is a token or its id, not {eos_token}. Each document ends with one: leave "
            "the argument out for the tokenizer's own."
        )
    core = core_of(tok)
    function = _Pack(core, column, nulls, verify)
    end = core.eos_id(eos_token)
    pad_token = core.config.get("pad_token")
    pad = core.token_id(pad_token) if pad_token and remainder == "pad" else None
    function.row_template = core.row_template(add_special_tokens).ending_with(end)
    function.pad_id = end if pad is None else pad
    function.block_size = int(block_size)
    function.remainder = remainder
    function.return_attention_mask = return_attention_mask
    function.return_labels = return_labels
    return function


class _Pack(MapFunction):
    keeps_rows = False

    row_template: RowTemplate
    pad_id: int
    block_size: int
    remainder: Remainder
    return_attention_mask: bool
    return_labels: bool
    _most_rows = 0
    _has_warned = False

    def columns(self, batch: MapBatch) -> Columns:
        if batch.is_row:
            raise ValueError("pack_fn joins documents, so map it with batched=True.")
        rows = self.encode(self.texts(batch, self.column), self.row_template)
        ids, tokens = rows.ids, len(rows.ids)
        if self.remainder == "drop":
            ids = ids[: tokens - tokens % self.block_size]
            self._warn_of_loss(tokens - len(ids), tokens, len(rows))
        elif self.remainder == "pad":
            ids = np.pad(ids, (0, -tokens % self.block_size), constant_values=self.pad_id)
        bounds = np.append(np.arange(0, len(ids), self.block_size), len(ids))
        batch.rows_changed = not np.array_equal(bounds[:-1], rows.bounds[:-1])
        columns = {"input_ids": list_array(ids, bounds)}
        if self.return_attention_mask:
            mask = np.ones(len(ids), np.int8)
            mask[tokens:] = 0
            columns["attention_mask"] = list_array(mask, bounds)
        if self.return_labels:
            labels = ids.astype(np.int64)
            labels[tokens:] = _IGNORED_LABEL
            columns["labels"] = list_array(labels, bounds)
        return columns

    def _warn_of_loss(self, dropped: int, tokens: int, rows: int) -> None:
        # A small last batch loses much of itself, but little of the dataset.
        self._most_rows = max(self._most_rows, rows)
        if rows == self._most_rows and dropped > _NOTABLE_SHARE * tokens and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"pack_fn drops the end of each batch that fills no block: {dropped:,} of this "
                f"one's {tokens:,} ids ({dropped / tokens:.0%}). Map it with a larger batch_size, "
                'or pass remainder="keep" or "pad".',
                stacklevel=3,
            )
