"""`pack_fn`: documents end to end, cut into blocks of one length."""

import warnings
from typing import Any, Literal

import numpy as np

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Rows, RowTemplate
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.packing.columns import IGNORED_LABEL
from hfplug.packing.options import check_block_size
from hfplug.postprocess.arrow import pending_columns
from hfplug.tokenizer import core_of

Remainder = Literal["drop", "keep", "pad"]

_NOTABLE_SHARE = 0.05


@map_function
def pack_fn(
    tok: Any,
    column: str = "text",
    *,
    block_size: int = 1024,
    remainder: Remainder = "pad",
    eos_token: str | int | None = None,
    add_special_tokens: bool = True,
    return_attention_mask: bool = True,
    return_labels: bool = False,
    split_special_tokens: bool | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map` that joins documents and cuts them into blocks of ids.

    Map it with `batched=True` and `remove_columns=ds.column_names`: it changes the number of rows.

    Each document ends with one end-of-text id: that of `eos_token`, or else the tokenizer's own.
    `remainder` says what becomes of a batch's last, short block. "pad" fills it on the right with
    the padding token, or with the end-of-text token if there is none. "keep" leaves it short, and
    "drop" loses it. `return_labels` adds "labels", which are the ids with -100 for padding.

    With `split_special_tokens`, a special token that a text quotes is encoded as ordinary text.
    `nulls` and `verify` are as in `count_fn`.
    """
    check_block_size(block_size)
    if remainder not in ("drop", "keep", "pad"):
        raise ValueError(f'remainder must be "drop", "keep" or "pad", not {remainder!r}.')
    if isinstance(eos_token, bool | np.bool_):
        raise TypeError(
            f"eos_token is a token or its id, not {eos_token}. Each document ends with one: leave "
            "the argument out for the tokenizer's own."
        )
    core = core_of(tok)
    function = _Pack(core.with_splitting(split_special_tokens), column, nulls, verify)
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
        texts = self.texts(batch, self.column)
        if self.row_template.prefix:
            self.core.warn_of_second_start(texts)
        names = ["input_ids"] + ["attention_mask"] * bool(self.return_attention_mask)
        names += ["labels"] * bool(self.return_labels)
        rows = self.submit(batch, texts, self.row_template)
        blocks = rows.then(self._blocks)
        if batch.old_columns(names):  # they are right only if each row gives its own block
            starts = blocks.result()["input_ids"].offsets.to_numpy()[:-1]
            if not np.array_equal(starts, rows.result().bounds[:-1]):
                batch.refuse_old_columns(names)
        return pending_columns(names, None, blocks)

    def _blocks(self, rows: Rows) -> Columns:
        ids, tokens = rows.ids, len(rows.ids)
        if self.remainder == "drop":
            ids = ids[: tokens - tokens % self.block_size]
            self._warn_of_loss(tokens - len(ids), tokens, len(rows))
        elif self.remainder == "pad":
            ids = np.pad(ids, (0, -tokens % self.block_size), constant_values=self.pad_id)
        bounds = np.append(np.arange(0, len(ids), self.block_size), len(ids))
        columns = {"input_ids": list_array(ids, bounds)}
        if self.return_attention_mask:
            mask = np.ones(len(ids), np.int8)
            mask[tokens:] = 0
            columns["attention_mask"] = list_array(mask, bounds)
        if self.return_labels:
            labels = ids.astype(np.int64)
            labels[tokens:] = IGNORED_LABEL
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
