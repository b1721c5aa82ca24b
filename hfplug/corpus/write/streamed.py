"""Write the shards of a source that can be read only once, cutting them as the text goes by.

Nothing tells in advance whether a stream is the same as last time. So a shard's id is a checksum
of its text, and a resumed run reads the finished shards' text again, to compare and not to encode.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from hfplug.corpus.documents import DocumentBatch
from hfplug.corpus.names import RECEIPTS, file_names
from hfplug.corpus.progress import show_progress
from hfplug.corpus.write.corpus_job import CorpusJob
from hfplug.corpus.write.inventory import foreign_files, own_files, refuse_foreign
from hfplug.corpus.write.job import ConflictError, Resumption, RunOptions
from hfplug.corpus.write.manifest import Manifest, ShardInfo
from hfplug.corpus.write.storage import Storage
from hfplug.corpus.write.text_checksum import TextChecksum
from hfplug.corpus.write.write import (
    Progress,
    Staged,
    checked_inventory,
    committing,
    first_writer,
    prepare_to_write,
)

_OTHER_DOCUMENTS = "a stream with other documents"


class StreamJob(CorpusJob):
    is_stream = True

    def resume(self, stored: Manifest, storage: Storage) -> Resumption:
        stored, needs_saving = self._comparable(stored, storage)
        if len(stored.sources) != len(self.corpus.parts):
            raise ConflictError(_OTHER_DOCUMENTS)
        self._parts = dict(enumerate(self.corpus.parts))
        return Resumption(stored, needs_saving)


class _ShardReader:
    """Hands out a stream's batches, one shard at a time."""

    def __init__(self, batches: Iterator[tuple[int, DocumentBatch]], target_bytes: int) -> None:
        self._batches = batches
        self._target_bytes = target_bytes
        self.ahead = next(batches, None)
        self.checksum = TextChecksum()  # of the latest shard

    def shard(self) -> Iterator[tuple[int, DocumentBatch]]:
        """The documents up to the first that reaches the target."""
        size, self.checksum = 0, TextChecksum()
        while self.ahead is not None:
            source, batch = self.ahead
            texts = batch.texts
            ends = size + texts.bounds[1 : len(texts) + 1 - texts.unfinished] - texts.bounds[0]
            rows = int(np.searchsorted(ends, self._target_bytes)) + 1
            if batch.chats and (origins := batch.chats.origins) is not None and rows < len(texts):
                rows = int(origins.searchsorted(origins[rows - 1], "right"))  # to the chat's end
            if is_cut := rows < len(texts):
                self.ahead, batch = (source, batch.slice(rows, len(texts))), batch.slice(0, rows)
            size += texts.nbytes
            self.checksum.update(batch)
            yield source, batch
            if not is_cut:
                self.ahead = next(self._batches, None)
            if rows <= len(ends):
                return


def write_stream(
    storage: Storage, manifest: Manifest, job: StreamJob, options: RunOptions
) -> tuple[Manifest, Progress]:
    """The manifest that knows how many shards there are, and the shards."""
    [increment], inventory = manifest.increments, checked_inventory(storage, manifest, options)
    is_finished, is_settled = manifest.is_finished(increment), inventory.is_settled(increment)
    own, foreign = own_files(storage), foreign_files(storage)
    encoder = replace(job.encoder, repeats_eos=manifest.repeats_eos)
    writer = first_writer(manifest, job.corpus.size)
    shards: list[ShardInfo] = []
    written = 0
    with (
        show_progress(job.label, None, quiet=options.runner.quiet) as advance,
        committing(storage, threads=1) as commit,  # in order, as each receipt claims the next names
    ):
        batches = encoder.read(tuple(enumerate(job.corpus.parts)), advance)
        reader = _ShardReader(batches, manifest.sizing["target_bytes"])
        for ordinal in count():
            is_beyond = is_finished and ordinal not in increment.ordinals
            known = None if is_beyond else inventory.recorded([ordinal]).get(ordinal)
            if not (known or is_finished):  # it may have been killed just before its receipt
                storage.remove(file_names(manifest.options, ordinal) & own)
            has_ended = bool(ordinal) and reader.ahead is None
            if known if has_ended else is_beyond:
                raise ConflictError(_OTHER_DOCUMENTS)
            if has_ended:
                break
            if known and (is_settled or inventory.written([ordinal])):
                deque(reader.shard(), maxlen=0)
                _require_same(known, reader.checksum)
                shards.append(known)
                continue
            if is_finished:
                prepare_to_write(storage, manifest)
            shard = ShardInfo()
            with storage.staging() as folder:
                writer.write(encoder.encode(reader.shard(), shard), folder, ordinal, shard)
                _require_same(known, reader.checksum)
                if not is_finished:  # this shard's receipt will claim the names of the next
                    refuse_foreign(storage, foreign & file_names(manifest.options, ordinal + 1))
            shard.id = shard.text = reader.checksum.hexdigest()
            commit(Staged(folder, shard, f"{RECEIPTS}/{ordinal}"))
            shards.append(shard)
            written += 1
    ended = replace(increment, shards=len(shards), tasks=len(shards))
    return replace(manifest, increments=[ended]), Progress(shards, written)


def _require_same(known: ShardInfo | None, checksum: TextChecksum) -> None:
    if known and known.id != checksum.hexdigest():
        raise ConflictError(_OTHER_DOCUMENTS)
