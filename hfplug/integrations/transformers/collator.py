"""`collator`: packed blocks into a batch in which no sequence sees another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Int64s, bounds_of
from hfplug.packing.columns import IDS, IGNORED_LABEL, LOSS_MASKS


def collator(model: Any) -> "PackedCollator":
    """A collator for `transformers.Trainer` or a `DataLoader`, for the blocks of `hfplug.pack`.

    With it, a causal language model has the loss of the unpacked rows. Rows without labels are
    trained on all their ids. The model is tried on a few ids, and one that lets a sequence see the
    one before it is a ValueError.
    """
    if not hasattr(model, "get_input_embeddings"):
        raise TypeError(f"collator takes a transformers model, not a {type(model).__name__}.")
    # Only here is torch needed, so `from hfplug import *` works without it.
    from hfplug.integrations.transformers import model_internals as models

    pad_id = getattr(model.config, "pad_token_id", None)
    collate = PackedCollator(
        pad_id=pad_id if isinstance(pad_id, int) and pad_id >= 0 else 0,
        is_flat=models.uses_flash_attention(model) or models.is_hybrid(model),
        gives_bounds=models.takes_any_keyword(model),
    )
    trial = collate([{IDS: range(3, 11), "seq_lengths": [4, 4]}])
    if models.keeps_sequences_apart(model, trial, boundary=4):
        return collate
    fix = "Train it on the unpacked rows, with a collator that pads them."
    if models.is_hybrid(model):
        fix += " If it has GPU kernels that can, install them and move it to the GPU first."
    raise ValueError(
        f"{type(model).__name__} cannot keep packed sequences apart: one would not give what it "
        f"gives alone. {fix}"
    )


@dataclass(frozen=True)
class PackedCollator:
    pad_id: int
    # Flash attention and recurrent layers take one row, with the bounds of its sequences. Other
    # attention is quadratic in the length of a row, so there the blocks stay rows of their own.
    is_flat: bool
    gives_bounds: bool

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        import torch

        blocks = [_block(row) for row in rows]
        if self.is_flat:
            blocks = [np.hstack(blocks)]
        width = max(block.shape[1] for block in blocks)
        batch = np.empty((3, len(blocks), width), np.int64)
        ids, labels, positions = batch
        for row, block in enumerate(blocks):
            size = block.shape[1]
            batch[:, row, :size] = block
            ids[row, size:], labels[row, size:] = self.pad_id, IGNORED_LABEL
            positions[row, size:] = np.arange(width - size)  # padding is one more sequence
        labels[positions == 0] = IGNORED_LABEL
        # The bounds come first: from a stream, accelerate cuts all tensors to the first's length.
        inputs = _sequence_bounds(positions) if self.gives_bounds else {}
        inputs |= {IDS: ids, "labels": labels, "position_ids": positions}
        inputs["use_cache"] = False  # with a cache, transformers does not look for packed sequences
        return {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in inputs.items()
        }


def _block(row: Any) -> Int64s:
    """A row's ids, labels and positions, without its padding."""
    if isinstance(row, pa.Table):
        row = {name: row[name][0].values for name in row.column_names if _is_list(row[name])}
    if not isinstance(row, Mapping) or IDS not in row:
        raise ValueError(f"The collator takes rows with {IDS}, such as those of hfplug.pack.")
    ids = np.asarray(row[IDS], np.int64)
    labels = np.asarray(row.get("labels", ids), np.int64)
    for name, masked in LOSS_MASKS.items():
        if name in row:
            labels = np.where(np.asarray(row[name]) == masked, IGNORED_LABEL, labels)
    if "position_ids" in row:
        positions = np.asarray(row["position_ids"], np.int64)
    else:
        lengths = np.asarray(row.get("seq_lengths", [len(ids)]), np.int64)
        positions = np.arange(len(ids)) - bounds_of(lengths)[:-1].repeat(lengths)
    block = np.stack([ids, labels, positions])
    if "attention_mask" in row:
        block = block[:, np.asarray(row["attention_mask"]) != 0]
        if "position_ids" not in row and "seq_lengths" not in row:
            block[2] = np.arange(block.shape[1])
    return block


def _is_list(column: pa.ChunkedArray) -> bool:
    return hasattr(column.type, "value_type")


def _sequence_bounds(positions: Int64s) -> dict[str, Any]:
    """What flash attention and recurrent layers read, for the rows laid end to end."""
    is_start = positions == 0
    bounds = np.append(np.flatnonzero(is_start), positions.size).astype(np.int32)
    longest = int(np.diff(bounds).max(initial=0))
    return {
        **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], bounds),
        **dict.fromkeys(["max_length_q", "max_length_k"], longest),
        "seq_idx": is_start.cumsum(dtype=np.int32).reshape(positions.shape) - 1,
    }
