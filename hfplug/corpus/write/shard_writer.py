"""From batches of ids to a shard's files: one set for each split, of documents or of blocks."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hfplug.arrays.flat import Int32s, Rows
from hfplug.corpus.names import INDEX, stems
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import Writer, WriterOptions
from hfplug.corpus.write.index import NO_IDS, IndexBuilder
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.tokens import IGNORED_LABEL, TokenBatch, rows_of

# Whole chats are fitted into blocks from a buffer of this many ids, or of this many blocks if more.
_BUFFER_IDS = 4 << 20
_BUFFER_BLOCKS = 64


@dataclass(frozen=True)
class ShardWriter:
    format: str
    options: WriterOptions
    held_out: bool  # whether there is a validation split

    @classmethod
    def of(cls, manifest: Manifest) -> "ShardWriter":
        options = manifest.options
        files = WriterOptions(
            manifest.tokenizer["name"],
            manifest.tokenizer["size"],
            options["id_bytes"],
            options["compression"],
            options["eos_id"],
            options.get("block_size"),
            "return_labels" in options,
            tuple(options.get("keep", ())),
        )
        return cls(options["format"], files, "validation" in options)

    def open(self, stem: Path) -> Writer:
        return FORMATS[self.format](stem, self.options)

    def write(
        self, batches: Iterable[TokenBatch], folder: Path, ordinal: int, shard: ShardInfo
    ) -> None:
        """Counts in `shard` what was written, and lists there the files that have a row."""
        kind = _Documents
        if self.options.block_size:
            kind = _WholeChats if self.options.labels else _Concatenated
        with ExitStack() as stack:
            splits = [
                kind(stack.enter_context(closing(self.open(folder / stem))))
                for stem in stems(ordinal, self.held_out)
            ]
            for batch in batches:
                sides = [batch] if batch.held_out is None else _by_split(batch)
                for split, own in zip(splits, sides, strict=False):
                    if len(own.rows):
                        split.documents += len(own.rows) - own.unfinished
                        split.add(own)
            for is_held_out, split in enumerate(splits):
                _finish(split, bool(is_held_out), shard)


def _by_split(batch: TokenBatch) -> list[TokenBatch]:
    assert batch.held_out is not None
    return [batch.where(~batch.held_out), batch.where(batch.held_out)]


def _finish(split: "_Documents", is_held_out: bool, shard: ShardInfo) -> None:
    tail, writer = split.finish(), split.writer
    blocks = writer.rows if writer.options.block_size else 0
    shard.documents += split.documents
    shard.tokens += writer.tokens
    shard.blocks += blocks
    shard.dropped += len(tail)
    if is_held_out:
        shard.validation_documents = split.documents
        shard.validation_tokens = writer.tokens
        shard.validation_blocks = blocks
    if writer.rows:  # numpy cannot map an empty file
        shard.files |= writer.finish()
    if split.documents:
        shard.index[f"{INDEX}/{writer.stem.name}"] = split.index.finish(tail).save(writer.stem)


class _Documents:
    """One split's rows, as they come."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.documents = 0
        self.index = IndexBuilder()
        self._block_size = writer.options.block_size or 0
        self._waiting: list[TokenBatch] = []
        self._waiting_ids = 0

    def add(self, batch: TokenBatch) -> None:
        self.index.add(batch)
        self.writer.write(batch)

    def finish(self) -> Int32s:
        """The ids that were not written."""
        return NO_IDS


class _Concatenated(_Documents):
    """Joins documents, and cuts them into full blocks."""

    def add(self, batch: TokenBatch) -> None:
        self.index.add(batch)
        self._waiting.append(batch)
        self._waiting_ids += len(batch.rows.ids)
        if self._waiting_ids >= self._block_size:
            ids = self.finish()
            self._waiting_ids %= self._block_size
            full = len(ids) - self._waiting_ids
            self.writer.write(
                TokenBatch(Rows(ids[:full], np.arange(0, full + 1, self._block_size)))
            )
            self._waiting = [TokenBatch.flat(ids[full:])]

    def finish(self) -> Int32s:
        return np.concatenate([NO_IDS, *(batch.rows.ids for batch in self._waiting)])


class _WholeChats(_Documents):
    """Fits rows into blocks, which are those that `hfplug.pack` gives."""

    def add(self, batch: TokenBatch) -> None:
        # A buffer ends with the row that fills it, so blocks do not depend on how rows arrive.
        capacity = max(_BUFFER_IDS, _BUFFER_BLOCKS * self._block_size)
        while self._waiting_ids + len(batch.rows.ids) >= capacity:
            fits = self._waiting_ids + batch.rows.bounds[:-1] < capacity
            self._waiting.append(batch.where(fits))
            self.finish()
            batch = batch.where(~fits)
        self._waiting.append(batch)
        self._waiting_ids += len(batch.rows.ids)

    def finish(self) -> Int32s:
        if any(len(batch.rows.ids) for batch in self._waiting):
            self._write_blocks(TokenBatch.joined(self._waiting))
        self._waiting, self._waiting_ids = [], 0
        return NO_IDS

    def _write_blocks(self, chats: TokenBatch) -> None:
        # These import pyarrow.compute, which is slow to load.
        from hfplug.packing.columns import TokenColumns
        from hfplug.packing.options import PackOptions
        from hfplug.packing.placement import place

        placement = place(chats.lengths, PackOptions(self._block_size, "best-fit", "split"))
        [table] = TokenColumns(pa.table(chats.model_inputs())).blocks(placement, True).to_batches()
        rows, mask = rows_of(table["input_ids"]), rows_of(table["labels"]).ids != IGNORED_LABEL
        sequences = np.append(0, placement.lengths.cumsum(dtype=np.int64))
        self.index.add(TokenBatch(replace(rows, bounds=sequences)))
        others = table.select(["position_ids", "seq_lengths"])
        self.writer.write(TokenBatch(rows, mask=mask, kept=others))
