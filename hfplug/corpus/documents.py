"""The stage between reading and encoding: from a part's records to the texts to tokenize.

Chats are rendered here, and a long text is cut where the tokenizer allows. A bad record raises
`SourceError`, or with `skip_bad` is listed in `DocumentBatch.skipped`.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.flat import Rows, Texts, bounds_of
from hfplug.chat import ChatError, ChatOptions, Rendered, encode_chats, render_rows
from hfplug.chat.masks import Mask
from hfplug.core import Core
from hfplug.corpus.progress import Advance, ignore
from hfplug.corpus.read import Fault, Part
from hfplug.corpus.read.arrays import offsets_of
from hfplug.corpus.read.faults import Places
from hfplug.corpus.read.kept import labels
from hfplug.corpus.read.selecting import Kind, Records, select
from hfplug.errors import SourceError
from hfplug.streaming import divide_stream
from hfplug.tokenizer import chat_core_of

_FAULTS_LOOKED_PAST = 100


@dataclass(frozen=True)
class DocumentBatch:
    """A few MB of documents, or one piece of a long one (`texts.continued`, `texts.unfinished`).

    A null row is an empty row of `texts`, marked in `nulls`. A batch that reports a `skipped`
    record has no rows. If there are `chats`, take their ids from `encoded_chats`.
    """

    texts: Texts
    nulls: NDArray[np.bool_] | None = None
    groups: pa.Array | None = None
    kept: pa.RecordBatch | None = None
    chats: Rendered | None = None
    places: Places | None = None  # of the chats
    skipped: tuple[Fault, ...] = ()
    kind: Kind = "text"

    @property
    def templated(self) -> bool:
        return self.chats is not None

    def encoded_chats(self, core: Core, add_special_tokens: bool) -> tuple[Rows, Mask | None]:
        """The ids, and the mask of those to train. A template writes its own special tokens."""
        assert self.chats is not None
        chats = self.chats if add_special_tokens else replace(self.chats, is_plain_text=False)
        return encode_chats(chat_core_of(core), chats)

    def fault(self, row: int, cause: str) -> Fault:
        """A fault in the chat of that row, with its place in the source."""
        assert self.places is not None
        return self.places.locate(Fault(cause), row)

    def slice(self, start: int, stop: int) -> "DocumentBatch":
        texts = self.texts
        continued = texts.continued and not start
        unfinished = texts.unfinished and stop >= len(texts)
        return DocumentBatch(
            Texts(texts.data, texts.bounds[start : stop + 1], continued, unfinished),
            None if self.nulls is None else self.nulls[start:stop],
            None if self.groups is None else self.groups[start:stop],
            None if self.kept is None else self.kept[start:stop],
            self.chats and self.chats.slice(start, stop),
            None if self.places is None else self.places[start:stop],
            () if start else self.skipped,
            self.kind,
        )


def read_documents(
    part: Part,
    core: Core,
    advance: Advance = ignore,
    *,
    whole: bool = False,
    chat: ChatOptions | None = None,
) -> Iterator[DocumentBatch]:
    """The documents in order. A long text file comes in pieces, unless it is wanted `whole`.

    The amounts given to `advance` add up to the part's size, if that is known.
    """
    return (batch for _, batch in read_for_each(part, [core], advance, whole=whole, chat=chat))


def read_for_each(
    part: Part,
    cores: Sequence[Core],
    advance: Advance = ignore,
    *,
    whole: bool = False,
    chat: ChatOptions | None = None,
) -> Iterator[tuple[int, DocumentBatch]]:
    """The batches of each tokenizer, by its index, from one reading."""
    left, good = part.size, part.start

    def advance_within_size(amount: int) -> None:
        nonlocal left
        amount = min(amount, left) if part.size else amount
        left -= amount
        advance(amount)

    options = part.options
    chat = replace(
        chat or ChatOptions(), allow_dropped=options.allow_dropped, split_turns=options.split_turns
    )
    pairs = _batches(part, select(part, advance_within_size), cores, whole, chat)
    for index, batch in pairs:
        if batch.skipped and not options.skip_bad:
            part.check_unchanged()
            helps = bool(good) or _mostly_good(later for _, later in pairs)
            raise batch.skipped[0].error(skipping_helps=helps)
        good += len(batch.texts)
        yield index, batch
    part.check_unchanged()
    advance(max(left, 0))


def _mostly_good(after_fault: Iterator[DocumentBatch]) -> bool:
    """Whether good records follow a bad first one. If not, an option is wrong and not the data."""
    balance = -1
    with suppress(SourceError):
        for batch in islice(after_fault, _FAULTS_LOOKED_PAST):
            if (balance := balance + len(batch.texts) - len(batch.skipped)) >= 0:
                return True
    return False


def _batches(
    part: Part,
    items: Iterator[Records | Fault],
    cores: Sequence[Core],
    whole: bool,
    chat: ChatOptions,
) -> Iterator[tuple[int, DocumentBatch]]:
    for item in items:
        if isinstance(item, Fault):
            yield from enumerate([_skipping(item)] * len(cores))
            continue
        group_by = part.options.group_by
        groups = None if group_by is None else labels(item.others[group_by])
        kept = part.kept and part.kept.batch(part.source.name, item.others)
        if item.unfinished:
            for index, texts in _cut(_pieces(item, items), cores, whole):
                yield index, DocumentBatch(texts, groups=groups)
        elif item.texts is not None:
            yield from enumerate([DocumentBatch(*_as_texts(item.texts), groups, kept)] * len(cores))
        else:
            for index, core in enumerate(cores):
                batch = _render(item, core, chat, groups, kept)
                yield from ((index, piece) for piece in _without_refused(batch))


def _skipping(fault: Fault) -> DocumentBatch:
    return DocumentBatch(Texts.from_strings([]), skipped=(fault,))


def _as_texts(strings: pa.Array) -> tuple[Texts, NDArray[np.bool_] | None]:
    """The strings without a copy, and which of them are null."""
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
    return Texts(data, np.subtract(offsets, start, dtype=np.int64)), nulls


def _render(
    records: Records,
    core: Core,
    options: ChatOptions,
    groups: pa.Array | None,
    kept: pa.RecordBatch | None,
) -> DocumentBatch:
    places = records.places
    try:
        chats = render_rows(core, records.chats, options)
    except ChatError as error:
        raise SourceError(f"{places.name}: {error}") from None
    if chats.origins is not None:  # a chat has become a row for each of its turns
        places = places.at([places.numbers[row] for row in chats.origins.tolist()])
        groups, kept = (
            None if each is None else each.take(chats.origins) for each in (groups, kept)
        )
    nulls = chats.nulls if chats.nulls.any() else None
    return DocumentBatch(chats.texts, nulls, groups, kept, chats, places, kind=records.kind)


def _without_refused(batch: DocumentBatch) -> Iterator[DocumentBatch]:
    """The batch in order, with a skipped record in place of each chat that has no text."""
    start = 0
    for row, cause in sorted(batch.chats.refused.items()) if batch.chats else ():
        if row > start:
            yield batch.slice(start, row)
        yield _skipping(batch.fault(row, cause))
        start = row + 1
    if start < len(batch.texts):
        yield batch.slice(start, len(batch.texts)) if start else batch


def _pieces(first: Records, later: Iterator[Records | Fault]) -> Iterator[bytes]:
    """The bytes of the long text that `first` begins."""
    for piece in chain([first], later):
        assert isinstance(piece, Records)  # a reader ends the text before it reports a fault
        yield _as_texts(piece.texts)[0].data.tobytes()
        if not piece.unfinished:
            return


def _cut(
    chunks: Iterator[bytes], cores: Sequence[Core], whole: bool
) -> Iterable[tuple[int, Texts]]:
    """The pieces that end at each tokenizer's safe cuts, by its index, from one reading."""
    if whole:
        data = np.frombuffer(b"".join(chunks), np.uint8)
        yield from enumerate([Texts(data, bounds_of([len(data)]))] * len(cores))
        return
    queues: list[deque[bytes]] = [deque() for _ in cores]

    def queued(own: deque[bytes]) -> Iterator[bytes]:
        while True:
            if not own:
                if (chunk := next(chunks, None)) is None:
                    return
                for queue in queues:
                    queue.append(chunk)
            yield own.popleft()

    streams = {i: divide_stream(core.backend, queued(queues[i])) for i, core in enumerate(cores)}
    while streams:
        # The reader that is furthest behind goes next, which keeps the queues short.
        index = max(streams, key=lambda i: len(queues[i]))
        if (texts := next(streams[index], None)) is None:
            del streams[index]
        else:
            yield index, texts
