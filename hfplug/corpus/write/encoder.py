"""From batches of documents to batches of ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash

from hfplug.arrays.flat import Rows, Texts, bounds_of
from hfplug.chat import ChatOptions, encode_chats
from hfplug.core import Core
from hfplug.corpus.documents import DocumentBatch, read_documents
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Part
from hfplug.corpus.write.kept_types import without_views
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.tokens import Flags, TokenBatch
from hfplug.errors import SourceError

_MESSAGES_KEPT = 10  # about skipped records, in each shard


@dataclass(frozen=True)
class DocumentEncoder:
    core: Core
    add_special_tokens: bool
    eos_id: int | None
    labels: bool
    validation: float | None
    whole: bool  # whether a long document must come in one piece
    repeats_eos: bool = False  # after a chat that ends with it, as release 0.1.0 did

    def read(self, parts: Iterable[Part], advance: Advance) -> Iterator[DocumentBatch]:
        chat = ChatOptions(spans="all" if self.labels else None)
        for part in parts:
            yield from read_documents(part, self.core, advance, whole=self.whole, chat=chat)

    def encode(self, batches: Iterable[DocumentBatch], shard: ShardInfo) -> Iterator[TokenBatch]:
        """Counts in `shard` what was read."""
        for batch in batches:
            texts = batch.texts
            shard.bytes += texts.nbytes
            shard.nulls += 0 if batch.nulls is None else int(batch.nulls.sum())
            shard.skipped += len(batch.skipped)
            shard.messages += map(str, batch.skipped[: _MESSAGES_KEPT - len(shard.messages)])
            if len(texts):
                rows, mask = self._chats(batch) if batch.templated else self._texts(texts)
                held_out = _held_out(texts, self.validation) if self.validation else None
                kept = None if batch.kept is None else without_views(batch.kept)
                yield TokenBatch(rows, texts.unfinished, mask, held_out, kept)

    def _texts(self, texts: Texts) -> tuple[Rows, Flags | None]:
        if self.labels and texts.nbytes:  # rows that are all null do not say what they would be
            raise SourceError(
                "Labels mark the assistant's turns, and this source holds plain text. Choose the "
                "chats with `column=`, or leave out `return_labels=True`."
            )
        template = self.core.row_template(self.add_special_tokens).ending_with(self.eos_id)
        rows = self.core.encode(texts, template)
        return rows, np.zeros(len(rows.ids), np.bool_) if self.labels else None

    def _chats(self, batch: DocumentBatch) -> tuple[Rows, Flags | None]:
        assert batch.chats is not None
        for row, reason in batch.chats.unmasked.items():
            raise SourceError(f"{batch.fault(row, reason)}. Leave out `return_labels=True`.")
        rows, mask = encode_chats(self.core, batch.chats)
        if self.eos_id is None:
            return rows, mask
        lengths, ends = np.diff(rows.bounds), rows.bounds[1:]
        lacking = np.ones(len(rows), np.bool_)
        if not self.repeats_eos:
            lacking[lengths > 0] = rows.ids[ends[lengths > 0] - 1] != self.eos_id
        rows = Rows(np.insert(rows.ids, ends[lacking], self.eos_id), bounds_of(lengths + lacking))
        return rows, None if mask is None else np.insert(mask, ends[lacking], False)


def _held_out(texts: Texts, share: float) -> Flags:
    """Only the text decides, so a document is on the same side in every corpus and run."""
    data, spans = texts.data.data, pairwise(texts.bounds.tolist())
    hashes = (xxhash.xxh3_64_intdigest(data[start:end]) for start, end in spans)
    return np.fromiter(hashes, np.uint64, len(texts)) < np.uint64(int(share * 2**64))
