"""A stretch of whole documents that can be read on its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hfplug.core import Core
from hfplug.corpus.read.batches import DocumentBatch, batches_for_each
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.records import Item


@dataclass(frozen=True, kw_only=True)
class Part(ABC):
    """A file or dataset, or the range `start:stop` of one. Picklable unless it is one-shot.

    The range counts what the format can seek to: row groups, rows or bytes. `dataclasses.replace`
    with the start, stop, size and documents of a range gives that range back from the whole.
    """

    name: str  # of the file or split, as shown to the user
    identity: str  # of the whole file or dataset; changes when its contents do
    options: ReadOptions
    size: int  # about the bytes of text; on disk if compressed, and 0 if unknown
    documents: int | None = None  # if known without reading
    start: int = 0
    stop: int | None = None

    @property
    def one_shot(self) -> bool:
        """Whether it can be read only once, and only by this process."""
        return False

    def split(self, target_bytes: int) -> list["Part"]:
        """Consecutive ranges of about `target_bytes`, as far as the format allows."""
        return [self]

    @abstractmethod
    def _read(self) -> Iterator[Item]: ...

    def read(self, core: Core | None, *, whole: bool = False) -> Iterator[DocumentBatch]:
        """The documents in order. A long text file comes in pieces, unless it is wanted `whole`."""
        return (batch for _, batch in self.read_for_each([core], whole=whole))

    def read_for_each(
        self, cores: Sequence[Core | None], *, whole: bool = False
    ) -> Iterator[tuple[int, DocumentBatch]]:
        """The batches of each tokenizer, by its index, from one reading."""
        for item in self._read():
            if isinstance(item, Fault) and not self.options.skip_bad:
                raise item.error()
            yield from batches_for_each(item, cores, whole)


def gather(sizes: Iterable[int], target_bytes: int) -> Iterator[tuple[int, int, int]]:
    """Cut a sequence into runs of about `target_bytes`: the start, stop and size of each."""
    start = stop = total = 0
    for size in sizes:
        if total and total + size // 2 > target_bytes:
            yield start, stop, total
            start, total = stop, 0
        stop += 1
        total += size
    if stop > start:
        yield start, stop, total
