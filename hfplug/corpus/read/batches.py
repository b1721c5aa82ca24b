"""From stored documents to what a tokenizer takes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.flat import Texts, bounds_of
from hfplug.chat import ChatError, ChatOptions, Rendered, render_chats
from hfplug.core import Core
from hfplug.corpus.read.columns import BESIDE_CHATS
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.records import Chats, LongDocument, Records
from hfplug.corpus.read.sizes import offsets_of
from hfplug.errors import SourceError
from hfplug.streaming import divide_stream


@dataclass(frozen=True)
class DocumentBatch:
    """A few MB of documents, or one piece of a long one (`texts.continued`, `texts.unfinished`).

    A null row is an empty row of `texts`, marked in `nulls`. A batch that reports a `skipped`
    record has no rows. If there are `chats`, encode those, and add no special tokens.
    """

    texts: Texts
    nulls: NDArray[np.bool_] | None = None
    groups: pa.Array | None = None
    kept: pa.RecordBatch | None = None
    chats: Rendered | None = None
    stored_chats: Chats | None = None
    skipped: tuple[Fault, ...] = ()

    @property
    def templated(self) -> bool:
        return self.chats is not None

    def fault(self, row: int, cause: str) -> Fault:
        """A fault in the chat of that row, with its place in the source."""
        assert self.stored_chats is not None
        return self.stored_chats.fault(row, cause)

    def slice(self, start: int, stop: int) -> "DocumentBatch":
        texts, stored = self.texts, self.stored_chats
        continued, unfinished = (
            texts.continued and not start,
            texts.unfinished and stop >= len(texts),
        )
        if stored is not None:
            stored = Chats(stored.values[start:stop], stored.positions[start:stop], stored.locate)
        return DocumentBatch(
            Texts(texts.data, texts.bounds[start : stop + 1], continued, unfinished),
            None if self.nulls is None else self.nulls[start:stop],
            None if self.groups is None else self.groups[start:stop],
            None if self.kept is None else self.kept[start:stop],
            self.chats and self.chats.slice(start, stop),
            stored,
            () if start else self.skipped,
        )


def skipping(fault: Fault) -> DocumentBatch:
    return DocumentBatch(Texts.from_strings([]), skipped=(fault,))


def text_batch(strings: pa.Array) -> DocumentBatch:
    nulls = None
    if strings.null_count:
        # Arrow's own ways to do this import pandas, which is slow to load.
        present = np.unpackbits(np.frombuffer(strings.buffers()[0], np.uint8), bitorder="little")
        nulls = present[strings.offset :][: len(strings)] == 0
        if np.diff(offsets_of(strings))[nulls].any():  # a null may hide bytes
            strings = strings.fill_null("")
    offsets = offsets_of(strings)
    start, end = int(offsets[0]), int(offsets[-1])
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8, end - start, start)
    return DocumentBatch(Texts(data, np.subtract(offsets, start, dtype=np.int64)), nulls)


def chat_batch(source: str, records: Records, core: Core, options: ChatOptions) -> DocumentBatch:
    beside = map(records.columns.get, BESIDE_CHATS)
    try:
        chats = render_chats(core, records.documents.values, options, *beside)
    except ChatError as error:
        raise SourceError(f"{source}: {error}") from None
    nulls = chats.nulls if chats.nulls.any() else None
    return DocumentBatch(chats.texts, nulls, chats=chats, stored_chats=records.documents)


def without_refused(batch: DocumentBatch) -> Iterator[DocumentBatch]:
    """The batch in order, with a skipped record in place of each chat that has no text."""
    start = 0
    for row, cause in sorted(batch.chats.refused.items()) if batch.chats else ():
        if row > start:
            yield batch.slice(start, row)
        yield skipping(batch.fault(row, cause))
        start = row + 1
    if start < len(batch.texts):
        yield batch.slice(start, len(batch.texts)) if start else batch


def long_batches(
    document: LongDocument, cores: Sequence[Core], whole: bool, groups: pa.Array | None
) -> Iterator[tuple[int, DocumentBatch]]:
    """The pieces that end at each tokenizer's safe cuts, by its index, from one reading."""
    if whole:
        data = np.frombuffer(b"".join(document.chunks), np.uint8)
        batch = DocumentBatch(Texts(data, bounds_of([len(data)])), groups=groups)
        yield from enumerate([batch] * len(cores))
        return
    queues: list[deque[bytes]] = [deque() for _ in cores]

    def chunks(own: deque[bytes]) -> Iterator[bytes]:
        while True:
            if not own:
                if (chunk := next(document.chunks, None)) is None:
                    return
                for queue in queues:
                    queue.append(chunk)
            yield own.popleft()

    streams = {i: divide_stream(core.backend, chunks(queues[i])) for i, core in enumerate(cores)}
    while streams:
        # The reader that is furthest behind goes next, which keeps the queues short.
        index = max(streams, key=lambda i: len(queues[i]))
        if (texts := next(streams[index], None)) is None:
            del streams[index]
        else:
            yield index, DocumentBatch(texts, groups=groups)
