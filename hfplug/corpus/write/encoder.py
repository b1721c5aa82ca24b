"""From batches of documents to batches of ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
import xxhash

from hfplug.arrays.flat import Int64s, Texts
from hfplug.chat import ChatOptions
from hfplug.core import Core
from hfplug.corpus.documents import DocumentBatch, read_documents
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Part
from hfplug.corpus.write.kept_types import without_views
from hfplug.corpus.write.labels import count_unlabeled
from hfplug.corpus.write.manifest import PartInfo, ShardInfo
from hfplug.corpus.write.text_checksum import TextChecksum
from hfplug.corpus.write.tokens import Flags, TokenBatch
from hfplug.errors import SourceError
from hfplug.parallel.tasks.progress import report_progress

_MESSAGES_KEPT = 10  # about skipped records, in each shard

# Each with the number of its source in the manifest.
Parts = tuple[tuple[int, Part], ...]
Batches = Iterable[tuple[int, DocumentBatch]]


@dataclass(frozen=True)
class LengthLimit:
    """What becomes of a row that is longer than a block of whole chats, or than `max_length`."""

    length: int
    option: str  # that sets it
    overflow: str

    def apply(self, batch: TokenBatch, shard: ShardInfo) -> TokenBatch:
        too_long = batch.lengths > self.length
        shard.too_long += int(too_long.sum())
        if self.overflow == "split" or not too_long.any():
            return batch
        kept = batch.where(~too_long) if self.overflow == "drop" else batch.truncated(self.length)
        if batch.mask is not None:  # for plain text, `dropped` counts the tails alone
            shard.dropped += len(batch.rows.ids) - len(kept.rows.ids)
        return kept

    def explain(self, length: int) -> str:
        return (
            f"has {length:,} ids, and `{self.option}=` allows {self.length:,}. Raise that, or say "
            "what becomes of such rows, as with `overflow='drop'`"
        )


@dataclass(frozen=True, kw_only=True)
class DocumentEncoder:
    core: Core  # for plain text
    chat_core: Core  # a template's special tokens are never split, and its pipeline may differ
    add_special_tokens: bool
    eos_id: int | None
    labels: bool | None  # None if no one has said, and the first documents needed none
    validation: float | None
    whole: bool  # whether a long document must come in one piece
    min_tokens: int
    limit: LengthLimit | None
    drop_unlabeled: bool
    repeats_eos: bool = False  # after a chat that ends with it

    def read(self, parts: Parts, advance: Advance) -> Iterator[tuple[int, DocumentBatch]]:
        chat = ChatOptions(spans="all" if self.labels else None)
        for source, part in parts:
            for batch in read_documents(part, self.core, advance, whole=self.whole, chat=chat):
                yield source, batch

    def produce(self, parts: Parts, shard: ShardInfo) -> Iterator[TokenBatch]:
        return self.encode(self.read(parts, report_progress), shard)

    def encode(self, batches: Batches, shard: ShardInfo) -> Iterator[TokenBatch]:
        """Counts in `shard` what was read."""
        for source, own in groupby(batches, lambda numbered: numbered[0]):
            part, checksum = PartInfo(source), TextChecksum(part=True)
            for _, batch in own:
                checksum.update(batch)
                part.bytes += batch.texts.nbytes
                shard.nulls += 0 if batch.nulls is None else int(batch.nulls.sum())
                shard.skipped += len(batch.skipped)
                shard.messages += map(str, batch.skipped[: _MESSAGES_KEPT - len(shard.messages)])
                if len(batch.texts) and len((encoded := self._encoded(batch, shard)).rows):
                    part.documents += len(encoded.rows) - encoded.unfinished
                    part.tokens += len(encoded.rows.ids)
                    yield encoded
            shard.bytes += part.bytes
            shard.parts.append(replace(part, text=checksum.hexdigest()))

    def _encoded(self, batch: DocumentBatch, shard: ShardInfo) -> TokenBatch:
        encoded, own_lengths = self._chats(batch) if batch.templated else self._texts(batch.texts)
        held_out = _held_out(batch, self.validation) if self.validation else None
        kept = None if batch.kept is None else without_views(batch.kept)
        encoded = replace(encoded, held_out=held_out, kept=kept)
        if self.limit and self.limit.overflow == "error":
            for row in np.flatnonzero(encoded.lengths > self.limit.length).tolist():
                cause = self.limit.explain(encoded.lengths[row])
                place = batch.fault(row, f"it {cause}") if batch.templated else f"A text {cause}"
                raise SourceError(f"{place}.")
        if self.min_tokens:
            shard.too_short += int((own_lengths < self.min_tokens).sum())
            encoded = encoded.where(own_lengths >= self.min_tokens)
        if self.limit:
            encoded = self.limit.apply(encoded, shard)
        return count_unlabeled(encoded, shard, drop=self.drop_unlabeled)

    def _texts(self, texts: Texts) -> tuple[TokenBatch, Int64s]:
        """The rows, and their lengths without an appended end-of-text id."""
        if self.labels and texts.nbytes:  # rows that are all null do not say what they would be
            raise SourceError(
                "Labels mark the assistant's turns, and this source holds plain text. Choose the "
                "chats with `column=`, or give `return_labels=False`."
            )
        if self.add_special_tokens:
            self.core.warn_of_second_start(texts, "`add_special_tokens=False`")
        own = self.core.row_template(self.add_special_tokens)
        template = own.ending_with(self.eos_id)
        rows = self.core.encode(texts, template)
        mask = np.zeros(len(rows.ids), np.bool_) if self.labels else None
        encoded = TokenBatch(rows, texts.unfinished, mask)
        return encoded, encoded.lengths - (template.special_tokens - own.special_tokens)

    def _chats(self, batch: DocumentBatch) -> tuple[TokenBatch, Int64s]:
        assert batch.chats is not None
        for row, reason in batch.chats.unmasked.items():
            raise SourceError(f"{batch.fault(row, reason)}. Give `return_labels=False`.")
        if self.labels is None and batch.kind == "completions":
            cause = "prompts with completions get labels, but the corpus starts with other rows"
            raise SourceError(
                f"{batch.fault(0, cause)}. Give `return_labels=True` to label all rows, or "
                "`return_labels=False` to train on the prompts too."
            )
        rows, mask = batch.encoded_chats(self.chat_core, self.add_special_tokens)
        chats = TokenBatch(rows, mask=mask)
        if self.eos_id is None:
            return chats, chats.lengths
        return chats.ending_with(self.eos_id, again=self.repeats_eos), chats.lengths


def _held_out(batch: DocumentBatch, share: float) -> Flags:
    """Only the text decides, so a document is on the same side in every corpus and run."""
    texts = batch.texts
    data, spans = texts.data.data, pairwise(texts.bounds.tolist())
    hashes = (xxhash.xxh3_64_intdigest(data[start:end]) for start, end in spans)
    held_out = np.fromiter(hashes, np.uint64, len(texts)) < np.uint64(int(share * 2**64))
    if batch.chats and (origins := batch.chats.origins) is not None:
        return held_out[origins.searchsorted(origins, "right") - 1]  # a chat's turns stay together
    return held_out
