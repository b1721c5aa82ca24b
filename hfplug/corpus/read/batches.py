"""From stored documents to what a tokenizer takes."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.arrays.flat import Texts, bounds_of
from hfplug.backends.base import Backend
from hfplug.core import Core
from hfplug.corpus.read.chat import render_chats
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.records import Item, LongDocument, Records, label_of, offsets_of
from hfplug.streaming import divide_stream


@dataclass(frozen=True)
class DocumentBatch:
    """A few MB of documents, or one piece of a long one (`texts.continued`, `texts.unfinished`).

    A null row is an empty row of `texts`, marked in `nulls`. `templated` texts came out of a chat
    template, which writes its own special tokens: add none. A batch may have no rows.
    """

    texts: Texts
    nulls: NDArray[np.bool_] | None = None
    groups: pa.Array | None = None
    templated: bool = False
    skipped: tuple[Fault, ...] = ()


def batches_for_each(
    item: Item, cores: Sequence[Core | None], whole: bool
) -> Iterable[tuple[int, DocumentBatch]]:
    """The batches of each tokenizer, by its index, from one reading of the item."""
    if isinstance(item, Fault):
        return enumerate([DocumentBatch(Texts.from_strings([]), skipped=(item,))] * len(cores))
    if isinstance(item, Records):
        return enumerate(_whole_documents(item, core.config if core else {}) for core in cores)
    if not whole and None not in cores:
        return _pieces(item, [core.backend for core in cores if core])
    data = np.frombuffer(b"".join(item.chunks), np.uint8)
    return enumerate([DocumentBatch(Texts(data, bounds_of([len(data)])))] * len(cores))


def _pieces(item: LongDocument, backends: list[Backend]) -> Iterator[tuple[int, DocumentBatch]]:
    queues: list[deque[bytes]] = [deque() for _ in backends]

    def chunks(own: deque[bytes]) -> Iterator[bytes]:
        while True:
            if not own:
                if (chunk := next(item.chunks, None)) is None:
                    return
                for queue in queues:
                    queue.append(chunk)
            yield own.popleft()

    streams = {i: divide_stream(backend, chunks(queues[i])) for i, backend in enumerate(backends)}
    while streams:
        # The reader that is furthest behind goes next, which keeps the queues short.
        index = max(streams, key=lambda i: len(queues[i]))
        if (texts := next(streams[index], None)) is None:
            del streams[index]
        else:
            yield index, DocumentBatch(texts)


def _whole_documents(records: Records, config: Mapping[str, Any]) -> DocumentBatch:
    strings: Any = records.documents
    templated = isinstance(strings, list)
    if templated:
        strings = pa.array(render_chats(strings, config), pa.large_string())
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
    texts = Texts(data, np.subtract(offsets, start, dtype=np.int64))
    return DocumentBatch(texts, nulls, _labels(records.groups), templated)


def _labels(groups: pa.Array | None) -> pa.Array | None:
    """Groups as strings, so that they are the same whichever format held them."""
    if groups is None or groups.type == pa.string():
        return groups
    if pa.types.is_nested(groups.type) or groups.type == pa.null():
        return pa.array(map(label_of, groups.to_pylist()), pa.string())
    encoded = groups if pa.types.is_dictionary(groups.type) else groups.dictionary_encode()
    return pa.array(map(label_of, encoded.dictionary.to_pylist()), pa.string()).take(
        encoded.indices
    )
