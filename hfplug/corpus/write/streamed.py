"""Write the shards of a source that can be read only once, cutting them as the text goes by.

Nothing tells in advance whether a stream is the same as last time. So a shard's id is a checksum
of its text, and a resumed run reads the finished shards' text again, to compare and not to encode.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from hfplug.corpus.documents import DocumentBatch
from hfplug.corpus.names import file_names, own_files
from hfplug.corpus.progress import show_progress
from hfplug.corpus.read import Corpus
from hfplug.corpus.write.folder import Folder
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.ownership import refusal, refuse_foreign
from hfplug.corpus.write.worker import ChangedTextError, Outcome, ShardWorker


class _ShardReader:
    """Hands out a stream's batches, one shard at a time."""

    def __init__(self, batches: Iterator[DocumentBatch], target_bytes: int) -> None:
        self._batches = batches
        self._target_bytes = target_bytes
        self.next_batch = next(batches, None)

    def shard(self) -> Iterator[DocumentBatch]:
        """The documents up to the first that reaches the target."""
        size = 0
        while (batch := self.next_batch) is not None:
            texts = batch.texts
            ends = size + texts.bounds[1 : len(texts) + 1 - texts.unfinished] - texts.bounds[0]
            rows = int(np.searchsorted(ends, self._target_bytes)) + 1
            if rows < len(texts):
                self.next_batch = batch.slice(rows, len(texts))
                yield batch.slice(0, rows)
                return
            size += texts.nbytes
            yield batch
            self.next_batch = next(self._batches, None)
            if rows <= len(ends):
                return


def write_stream(
    corpus: Corpus, folder: Folder, worker: ShardWorker, listed: list[ShardInfo], quiet: bool
) -> list[Outcome]:
    changed = ChangedTextError(refusal(folder.path, "a stream with other documents"))
    options, own = folder.job.options, own_files(folder.path) or set()
    done: list[Outcome] = []

    def checking_ahead(batches: Iterator[DocumentBatch], ordinal: int) -> Iterator[DocumentBatch]:
        yield from batches
        if not listed:  # this shard's receipt will claim the names of the next
            refuse_foreign(folder.path, file_names(options, ordinal + 1))

    with show_progress("Tokenizing", None, quiet=quiet) as advance:
        batches = worker.encoder.read(corpus.parts, advance)
        reader = _ShardReader(batches, folder.job.plan["target_bytes"])
        for ordinal in count():
            known = listed[ordinal] if ordinal < len(listed) else worker.workspace.receipt(ordinal)
            if not (known or listed):  # it may have been killed just before its receipt
                folder.remove(file_names(options, ordinal) & own)
            if ordinal and reader.next_batch is None:
                if known:
                    raise changed
                break
            if listed and not known:
                raise changed
            shard = checking_ahead(reader.shard(), ordinal)
            done.append(worker.ensure(ordinal, None, shard, known, changed))
    return done
