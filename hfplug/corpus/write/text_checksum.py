"""What stands in for the identity of a source that has none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import xxhash

from hfplug.corpus.documents import DocumentBatch


class TextChecksum:
    """Covers the text, where documents end, and kept columns, but not where batches end."""

    def __init__(self) -> None:
        self._text, self._ends = xxhash.xxh3_64(), xxhash.xxh3_64()
        self._kept: defaultdict[int, xxhash.xxh3_64] = defaultdict(xxhash.xxh3_64)
        self._size = 0

    def following(self, batches: Iterable[DocumentBatch]) -> Iterator[DocumentBatch]:
        for batch in batches:
            texts = batch.texts
            ends = texts.bounds[1 : len(texts) + 1 - texts.unfinished] - texts.bounds[0]
            self._text.update(texts.data[texts.bounds[0] : texts.bounds[-1]].data)
            self._ends.update((self._size + ends).astype("<i8").data)
            self._size += texts.nbytes
            for index, column in enumerate(() if batch.kept is None else batch.kept.columns):
                self._kept[index].update("".join(f"{v!a}\n" for v in column.to_pylist()).encode())
            yield batch

    def hexdigest(self) -> str:
        return "".join(each.hexdigest() for each in (self._text, self._ends, *self._kept.values()))
