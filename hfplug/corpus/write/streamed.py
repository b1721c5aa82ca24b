"""Write the shards of a source that can be read only once, cutting them as the text goes by.

Nothing tells in advance whether a stream is the same as last time. So a shard's id is a checksum
of its text, and a resumed run reads the finished shards' text again, to compare and not to encode.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
import xxhash

from hfplug.arrays.flat import Texts
from hfplug.corpus.names import shard_name
from hfplug.corpus.plan.plan import Sizing
from hfplug.corpus.progress import Advance, show_progress
from hfplug.corpus.read import Corpus, DocumentBatch
from hfplug.corpus.write.encoder import ShardEncoder
from hfplug.corpus.write.folder import refusal
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.workspace import Workspace


class _ShardReader:
    """Hands out a stream's batches, one shard at a time."""

    def __init__(
        self, batches: Iterator[DocumentBatch], target_bytes: int, advance: Advance
    ) -> None:
        self._batches = batches
        self._target_bytes = target_bytes
        self._advance = advance
        self.next_batch = next(batches, None)
        self.shard_id = ""

    def shard(self) -> Iterator[DocumentBatch]:
        """The documents up to the first that reaches the target. Sets `shard_id` at the end."""
        text_digest, ends_digest = xxhash.xxh3_64(), xxhash.xxh3_64()
        size = 0
        while (batch := self.next_batch) is not None:
            texts = batch.texts
            ends = size + texts.bounds[1 : len(texts) + 1 - texts.unfinished] - texts.bounds[0]
            rows = int(np.searchsorted(ends, self._target_bytes)) + 1
            rest = None
            if rows < len(texts):
                batch, rest = _divide(batch, rows)
            text_digest.update(texts.data[texts.bounds[0] : batch.texts.bounds[-1]].data)
            ends_digest.update(ends[:rows].astype("<i8").data)
            size += batch.texts.nbytes
            yield batch
            self._advance(batch.texts.nbytes)
            self.next_batch = rest or next(self._batches, None)
            if rows <= len(ends):
                break
        self.shard_id = text_digest.hexdigest() + ends_digest.hexdigest()


def _divide(batch: DocumentBatch, rows: int) -> tuple[DocumentBatch, DocumentBatch]:
    texts, nulls = batch.texts, batch.nulls
    head = Texts(texts.data, texts.bounds[: rows + 1], continued=texts.continued)
    tail = Texts(texts.data, texts.bounds[rows:], unfinished=texts.unfinished)
    head_nulls, tail_nulls = (None, None) if nulls is None else np.split(nulls, [rows])
    return (
        replace(batch, texts=head, nulls=head_nulls),
        replace(batch, texts=tail, nulls=tail_nulls, skipped=()),
    )


def write_stream(
    corpus: Corpus,
    sizing: Sizing,
    encoder: ShardEncoder,
    workspace: Workspace,
    manifest: Manifest,
    quiet: bool,
) -> list[tuple[ShardInfo, bool]]:
    """Each shard's shard, and whether it had to be written."""
    core = encoder.core
    batches = (b for part in corpus.parts for b in part.read(core))
    with show_progress("Tokenizing", None, quiet=quiet) as advance:
        reader = _ShardReader(batches, sizing.target_bytes, advance)
        return list(_shards(reader, encoder, workspace, manifest))


def _shards(
    reader: _ShardReader, encoder: ShardEncoder, workspace: Workspace, manifest: Manifest
) -> Iterator[tuple[ShardInfo, bool]]:
    listed = manifest.shards
    changed = refusal(workspace.folder, "a stream with other documents")
    for ordinal in count():
        known = listed[ordinal] if ordinal < len(listed) else workspace.receipt(ordinal)
        if ordinal and reader.next_batch is None:
            if known:
                raise changed
            return
        if listed and not known:
            raise changed
        if known and (manifest.merged or known.is_in(workspace.folder)):
            deque(reader.shard(), maxlen=0)
            if reader.shard_id != known.id:
                raise changed
            yield known, False
            continue
        with workspace.staging() as staging:
            shard = encoder.write(staging / shard_name(ordinal), reader.shard())
            shard.id = reader.shard_id
            if known and shard.id != known.id:
                raise changed
            workspace.publish_shard(staging, ordinal, shard)
        yield shard, True
