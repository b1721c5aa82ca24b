"""From stored documents to what a tokenizer takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hfplug.backends.base import Backend
from hfplug.buffers import Texts
from hfplug.corpus.sources.chat import render_chats
from hfplug.corpus.sources.faults import Fault
from hfplug.corpus.sources.records import Item, LongDocument, Records, offsets_of
from hfplug.streaming import divide_stream


@dataclass(frozen=True)
class Batch:
    """A few MB of documents, or one piece of a long one (`texts.continued`, `texts.unfinished`).

    A null row is an empty row of `texts`, marked in `nulls`. `templated` texts came out of a chat
    template, which writes its own special tokens: add none. A batch may have no rows.
    """

    texts: Texts
    nulls: NDArray[np.bool_] | None = None
    groups: pa.Array | None = None
    templated: bool = False
    skipped: tuple[Fault, ...] = ()


def batches_of(item: Item, backend: Backend | None, config: Mapping[str, Any]) -> Iterator[Batch]:
    if isinstance(item, Fault):
        yield Batch(Texts.from_strings([]), skipped=(item,))
    elif isinstance(item, LongDocument):
        yield from map(Batch, _pieces(item.chunks, backend))
    else:
        yield _whole_documents(item, config)


def _pieces(chunks: Iterable[bytes], backend: Backend | None) -> Iterator[Texts]:
    if backend is not None:
        return divide_stream(backend, chunks)
    data = np.frombuffer(b"".join(chunks), np.uint8)
    return iter([Texts(data, np.array([0, len(data)], np.int64))])


def _whole_documents(records: Records, config: Mapping[str, Any]) -> Batch:
    strings = records.documents
    templated = isinstance(strings, list)
    if templated:
        strings = pa.array(render_chats(strings, config), pa.large_string())
    nulls = None
    if strings.null_count:
        nulls = strings.is_null().to_numpy(zero_copy_only=False)
        strings = strings.fill_null("")
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    texts = Texts(data, offsets_of(strings).astype(np.int64, copy=False))
    return Batch(texts, nulls, records.groups, templated)
