"""Rows that have nothing to train on."""

from collections.abc import Collection

from hfplug.chat.masks import row_any
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.tokens import TokenBatch
from hfplug.errors import OutputError


def count_unlabeled(batch: TokenBatch, shard: ShardInfo, *, drop: bool = False) -> TokenBatch:
    if batch.mask is None:
        return batch
    has_label = row_any(batch.mask, batch.rows.bounds)
    shard.unlabeled += int((~has_label).sum())
    return batch.where(has_label) if drop else batch


def require_labels(shards: Collection[ShardInfo], *, are_dropped: bool = False) -> None:
    unlabeled = sum(shard.unlabeled for shard in shards)
    labeled = sum(shard.documents for shard in shards) - (0 if are_dropped else unlabeled)
    if unlabeled and not labeled:
        raise OutputError(
            f"None of the {unlabeled:,} row(s) has a label, so a model would learn nothing. See "
            "with hfplug head whether the chats have a trained turn that no truncation cuts off. "
            "Then run again with `overwrite=True`."
        )
