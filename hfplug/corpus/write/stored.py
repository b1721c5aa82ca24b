"""Read an output back, in any format."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.corpus.names import INDEX, MANIFEST, SUFFIXES, stems
from hfplug.corpus.write.formats import FORMATS
from hfplug.corpus.write.formats.base import Span
from hfplug.corpus.write.formats.files import Checksum
from hfplug.corpus.write.index import Index
from hfplug.corpus.write.inventory import Inventory, find_damaged
from hfplug.corpus.write.job import TaskRunner
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.storage import Storage, storage_at
from hfplug.corpus.write.tokens import IGNORED_LABEL, TokenBatch, recut
from hfplug.errors import OutputError

_MEND = "Run the command that wrote it again."


class StoredRow(NamedTuple):
    """A document or a block."""

    file: str
    ids: NDArray[Any]
    labels: NDArray[Any] | None


@dataclass(frozen=True)
class Piece:
    """One split of one shard, in its own files or within the merged ones. It can be pickled."""

    storage: Storage
    layout: ShardWriter
    stem: str  # of the files that hold it
    held_out: bool
    documents: int
    rows: range  # in those files
    ids: range
    index_file: tuple[str, Checksum] | None

    @property
    def name(self) -> str:
        return self.stem + SUFFIXES[self.layout.format][0]

    @property
    def tokens(self) -> int:
        return len(self.ids)

    def read(self) -> Iterator[TokenBatch]:
        """Whole documents, also out of blocks."""
        if self.layout.options.block_size:
            index = self.index()
            return recut(chain(self._stored(), [TokenBatch.flat(index.tail)]), index.lengths)
        if not self.index_file and len(self._lengths()) != self.documents:
            raise self._unknown_ends()
        return self.read_rows()

    def read_rows(self) -> Iterator[TokenBatch]:
        """Documents or blocks, as a trainer sees them."""
        if FORMATS[self.layout.format].has_columns:
            return self._stored()
        no_ids = TokenBatch.flat(np.zeros(0, np.int32))  # all its documents may be empty
        return recut(chain(self._stored(), [no_ids]), self._lengths())

    def index(self) -> Index:
        if self.index_file:
            name, checksum = self.index_file
            if not checksum.matches_bytes(data := self.storage.read([name]).get(name, b"")):
                raise OutputError(f"{self.storage.location(name)} is damaged. {_MEND}")
            return Index.from_bytes(data)
        if self.layout.options.block_size:
            raise self._unknown_ends()
        return Index.of(self.read())

    def _lengths(self) -> Int64s:
        if size := self.layout.options.block_size:
            return np.full(len(self.rows), size)
        if self.index_file:
            return self.index().lengths
        return FORMATS[self.layout.format].lengths(self._span(), self.layout.options)

    def _span(self) -> Span:
        return Span(lambda suffix: self.storage.open(self.stem + suffix), self.rows, self.ids)

    def _stored(self) -> Iterator[TokenBatch]:
        if self.rows:
            yield from FORMATS[self.layout.format].read(self._span(), self.layout.options)

    def _unknown_ends(self) -> OutputError:
        return OutputError(
            f"{self.storage.location(self.name)} does not tell where its documents end, and the "
            "release that wrote it kept no index. Tokenize its corpus into a new folder."
        )


class StoredOutput:
    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage = storage
        self.manifest = manifest
        self.tokenizer_name: str = manifest.tokenizer["name"]
        self.tokenizer_digest: str = manifest.tokenizer["digest"]
        self.format: str = manifest.options["format"]
        self.block_size: int | None = manifest.options.get("block_size")
        self._inventory = Inventory(storage, manifest)

    @classmethod
    def at(cls, storage: Storage) -> "StoredOutput | None":
        try:
            manifest = Manifest.load(storage)
        except ValueError as error:
            raise OutputError(f"The manifest of {storage} cannot be read: {error}.") from None
        return cls(storage, manifest) if manifest else None

    @property
    def files(self) -> list[ShardInfo]:
        """The merged file, or else the shards."""
        manifest = self.manifest
        return [manifest.merged] if manifest.merged else manifest.shards

    @property
    def complete(self) -> bool:
        return self.manifest.is_complete and all(self._inventory.has(s.files) for s in self.files)

    def require_complete(self) -> None:
        if not self.complete:
            raise OutputError(f"{self.storage} is not finished, or lacks a file. {_MEND}")

    def require_undamaged(self, runner: TaskRunner) -> None:
        if damaged := find_damaged(self.storage, self.files, runner):
            raise OutputError(f"{self.storage.location(damaged[0])} is damaged. {_MEND}")

    @property
    def held_out_share(self) -> float:
        """Its `validation=`, or 0 if no document is held out."""
        has_any = self.manifest.totals["validation_documents"]
        return float(self.manifest.options["validation"]) if has_any else 0

    def pieces(self) -> list[Piece]:
        """Those that hold documents, for training first."""
        return [piece for piece in self._pieces() if piece.documents]

    def rows(self) -> Iterator[StoredRow]:
        """Those for training first. In an unfinished folder, those of the shards that exist."""
        for piece in self._pieces():
            for batch in piece.read_rows() if piece.rows else ():
                ids, mask = batch.rows.ids, batch.mask
                labels = None if mask is None else np.where(mask, ids, IGNORED_LABEL)
                for start, stop in pairwise(batch.rows.bounds.tolist()):
                    own = None if labels is None else labels[start:stop]
                    yield StoredRow(piece.name, ids[start:stop], own)

    def _pieces(self) -> Iterator[Piece]:
        manifest, inventory = self.manifest, self._inventory
        layout, merged = ShardWriter.of(manifest), inventory.merged_shards
        shards = dict(enumerate(manifest.shards))
        if not (manifest.is_complete or manifest.is_shuffled):
            shards = inventory.receipts() | shards
        for split, merged_stem in enumerate(stems(None, layout.held_out)):
            rows = ids = range(0)
            for ordinal, shard in sorted(shards.items()):
                documents, tokens, blocks = shard.counts_of(held_out=bool(split))
                if ordinal >= merged:
                    if not inventory.has(shard.files):
                        continue
                    rows = ids = range(0)
                rows = range(rows.stop, rows.stop + (blocks if self.block_size else documents))
                ids = range(ids.stop, ids.stop + tokens)
                stem = stems(ordinal, layout.held_out)[split]
                name = f"{INDEX}/{stem}"
                index = (name, shard.index[name]) if name in shard.index else None
                holder = merged_stem if ordinal < merged else stem
                yield Piece(self.storage, layout, holder, bool(split), documents, rows, ids, index)


def open_output(location: str | os.PathLike[str]) -> StoredOutput | None:
    """None if this is no folder that hfplug has written to. It may then be a source."""
    try:
        storage = storage_at(location)
        if not storage.read([MANIFEST]):
            return None
    except (OutputError, OSError, ImportError):  # reading it as a source tells what is wrong
        return None
    return StoredOutput.at(storage)
