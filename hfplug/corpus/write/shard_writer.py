"""From batches of ids to a shard's files: one set for each split, of documents or of blocks."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hfplug.arrays.flat import Rows
from hfplug.corpus.names import stems
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import Writer, WriterOptions
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.tokens import TokenBatch


@dataclass(frozen=True)
class ShardWriter:
    format: str
    options: WriterOptions
    held_out: bool  # whether there is a validation split

    def naming(self, tokenizer_name: str) -> "ShardWriter":
        return replace(self, options=replace(self.options, tokenizer_name=tokenizer_name))

    def open(self, stem: Path) -> Writer:
        return FORMATS[self.format](stem, self.options)

    def write(
        self, batches: Iterable[TokenBatch], folder: Path, ordinal: int, shard: ShardInfo
    ) -> None:
        """Counts in `shard` what was written, and lists there the files that have a row."""
        with ExitStack() as stack:
            splits = [
                _Split(stack.enter_context(closing(self.open(folder / stem))))
                for stem in stems(ordinal, self.held_out)
            ]
            for batch in batches:
                for split, own in zip(splits, _by_split(batch), strict=True):
                    if own is not None:
                        split.add(own)
            for split in splits:
                shard.documents += split.documents
                shard.tokens += split.writer.tokens
                shard.dropped += split.waiting_ids
                if split.writer.rows:  # numpy cannot map an empty file
                    shard.files |= split.writer.finish()
        if self.held_out:
            shard.validation_documents = splits[1].documents
            shard.validation_tokens = splits[1].writer.tokens


def _by_split(batch: TokenBatch) -> list[TokenBatch | None]:
    if batch.held_out is None:
        return [batch]
    sides = np.flatnonzero(~batch.held_out), np.flatnonzero(batch.held_out)
    return [batch.take(rows) if len(rows) else None for rows in sides]


class _Split:
    """Passes documents to a writer as they are, or joins them and cuts blocks."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.documents = 0
        self.waiting_ids = 0  # for their block to fill
        self._block_size = writer.options.block_size
        self._waiting: list[TokenBatch] = []

    def add(self, batch: TokenBatch) -> None:
        self.documents += len(batch.rows) - batch.unfinished
        if self._block_size is None:
            self.writer.write(batch)
            return
        self._waiting.append(batch)
        self.waiting_ids += len(batch.rows.ids)
        if self.waiting_ids >= self._block_size:
            self._write_blocks(self._block_size)

    def _write_blocks(self, size: int) -> None:
        ids = np.concatenate([batch.rows.ids for batch in self._waiting])
        masks = [batch.mask for batch in self._waiting if batch.mask is not None]
        mask = np.concatenate(masks) if masks else None

        def cut(start: int, stop: int, step: int) -> TokenBatch:
            rows = Rows(ids[start:stop], np.arange(0, stop - start + 1, step))
            return TokenBatch(rows, mask=None if mask is None else mask[start:stop])

        self.waiting_ids = len(ids) % size
        full = len(ids) - self.waiting_ids
        self.writer.write(cut(0, full, size))
        self._waiting = [cut(full, len(ids), self.waiting_ids)] if self.waiting_ids else []
