"""Make sure of one shard: keep it if it is whole, and write it otherwise."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hfplug.corpus.documents import DocumentBatch
from hfplug.corpus.write.encoder import DocumentEncoder
from hfplug.corpus.write.manifest import ShardInfo
from hfplug.corpus.write.shard_writer import ShardWriter
from hfplug.corpus.write.shuffling import SpillWriter
from hfplug.corpus.write.text_checksum import TextChecksum
from hfplug.corpus.write.workspace import Workspace
from hfplug.errors import OutputError


class ChangedTextError(OutputError):
    """A source without an identity no longer has the text that a shard was made from."""


class Outcome(NamedTuple):
    shard: ShardInfo
    written: bool  # by this run


@dataclass(frozen=True)
class ShardWorker:
    """It is safe to repeat a shard, or to work on it twice at once."""

    encoder: DocumentEncoder
    writer: ShardWriter | SpillWriter
    workspace: Workspace
    settled: bool  # the merged or shuffled output is whole, so nothing is left to write

    def ensure(
        self,
        ordinal: int,
        shard_id: str | None,
        batches: Iterable[DocumentBatch],
        listed: ShardInfo | None,
        changed: ChangedTextError | None,
    ) -> Outcome:
        """`listed` is from a finished manifest. With `changed`, the text is compared too.

        A stream's shard has no id from a plan, and takes the checksum of its text as one.
        """
        receipt = self.workspace.receipt(ordinal)
        known = receipt or listed
        expected = known and (known.text if shard_id else known.id)
        checksum = TextChecksum()
        if changed:
            batches = checksum.following(batches)

        def compare() -> None:
            if changed and expected and checksum.hexdigest() != expected:
                raise changed

        # A manifest lists shuffled shards, and never the spills that they were made from.
        stored = receipt if isinstance(self.writer, SpillWriter) else known
        if known and (self.settled or (stored and stored.is_in(self.workspace.folder))):
            if changed and expected:
                deque(batches, maxlen=0)
                compare()
            return Outcome(known, False)
        with self.workspace.staging() as staging:
            shard = ShardInfo()
            self.writer.write(self.encoder.encode(batches, shard), staging, ordinal, shard)
            compare()
            shard.text = checksum.hexdigest() if changed else ""
            shard.id = shard_id or shard.text
            self.workspace.publish_shard(staging, ordinal, shard)
        return Outcome(shard, True)
