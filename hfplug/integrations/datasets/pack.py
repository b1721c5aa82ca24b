"""`pack`: tokenized rows into blocks of a fixed size."""

from dataclasses import astuple, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from hfplug.arrays.flat import Int64s
from hfplug.integrations.datasets.packed_stream import pack_stream
from hfplug.integrations.datasets_internals import table_and_indices
from hfplug.packing.columns import IDS, NO_ROWS, TokenColumns
from hfplug.packing.options import Overflow, PackOptions, Strategy
from hfplug.packing.placement import Placement, place
from hfplug.packing.summary import PackSummary
from hfplug.version import ENGINE_VERSION

_STEP_IDS = 1 << 20  # copied and written at a time


def pack(
    tokenized: Any,
    block_size: int,
    strategy: Strategy = "best-fit",
    *,
    overflow: Overflow | None = None,
    return_position_ids: bool = True,
    progress: bool = True,
) -> Any:
    """Pack a `Dataset`, `DatasetDict` or `IterableDataset` into rows of at most `block_size` ids.

    Every list column with one value for each of the "input_ids" is packed, without the padding
    that an "attention_mask" marks. Other columns are left out. Rows stay apart in a block:
    "position_ids" start at 0 in each, "seq_lengths" gives their lengths, and the first label of
    each later row is -100. `hfplug.collator` makes a model's batch of such blocks.

    "best-fit" keeps rows whole. "concatenate" joins them in order, so that every block but the last
    is full. `overflow` says what becomes of a row that is longer than a block: "split", "truncate",
    "drop" or "error". Without it, a row is split, but one with masked labels is an error. With
    `progress`, the fill goes to standard error.
    """
    options = PackOptions(block_size, strategy, overflow, bool(return_position_ids))
    return _pack(tokenized, replace(options, block_size=int(block_size)), not progress)


def _pack(tokenized: Any, options: PackOptions, quiet: bool) -> Any:
    if isinstance(tokenized, DatasetDict | IterableDatasetDict):
        return type(tokenized)(
            {name: _pack(one, options, quiet) for name, one in tokenized.items()}
        )
    if isinstance(tokenized, IterableDataset):
        return pack_stream(tokenized, options, quiet)
    if not isinstance(tokenized, Dataset):
        raise TypeError(
            "pack takes a Dataset, DatasetDict or IterableDataset with the column input_ids, "
            f"not a {type(tokenized).__name__}. Dataset.from_dict makes one."
        )
    if tokenized.format["type"] == "custom":  # pack what its transform gives
        stored = tokenized.column_names
        tokenized = tokenized.map(dict, batched=True, remove_columns=stored).with_format(None)
    if not len(tokenized) and not hasattr(tokenized.features.get(IDS), "feature"):
        # `map` gives an empty split no new columns.
        tokenized = Dataset(NO_ROWS)
    columns = TokenColumns(*table_and_indices(tokenized))
    kept = columns.kept_lengths(options)
    left_out = tuple(name for name in tokenized.column_names if name not in columns.names)
    summary = PackSummary(options, quiet, left_out)
    summary.add(columns.lengths, kept)
    steps = min(len(tokenized), summary.ids // _STEP_IDS + 1)
    write = _WriteBlocks(columns, kept, options, steps)
    if summary.ids:
        # Each row of this map stands for one step. `map` brings the cache and the progress bar.
        packed = tokenized.with_format("arrow").select(range(steps), keep_in_memory=True)
        packed = packed.map(write, batched=True, batch_size=1, with_indices=True, desc="Packing")
    else:
        packed = Dataset(columns.blocks(write.placement, options.return_position_ids))
    summary.report(len(packed))
    return _formatted_like(tokenized, packed)


class _WriteBlocks:
    """Gives one step's share of the blocks. If they are cached, nothing is placed."""

    def __init__(
        self, columns: TokenColumns, kept: Int64s, options: PackOptions, steps: int
    ) -> None:
        self._columns, self._kept, self._options, self._steps = columns, kept, options, steps

    def __reduce__(self) -> tuple[Any, ...]:
        """Only ever hashed. The fingerprint of the dataset that it is mapped over has the rest."""
        return tuple, (["pack", ENGINE_VERSION, *astuple(self._options)],)

    @cached_property
    def placement(self) -> Placement:
        return place(self._kept, self._options)

    def __call__(self, _: pa.Table, indices: list[int]) -> pa.Table:
        start, stop = (len(self.placement) * (indices[0] + end) // self._steps for end in (0, 1))
        share = self.placement.blocks(start, stop)
        return self._columns.blocks(share, self._options.return_position_ids)


def _formatted_like(tokenized: Dataset, packed: Dataset) -> Dataset:
    given = tokenized.format
    hidden = set(tokenized.column_names) - set(given["columns"])
    shown = [name for name in packed.column_names if name not in hidden] if hidden else None
    return packed.with_format(
        given["type"], shown, given["output_all_columns"], **given["format_kwargs"]
    )
