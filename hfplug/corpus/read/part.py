"""A stretch of whole documents that can be read on its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from hfplug.chat import ChatOptions
from hfplug.core import Core
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import batches
from hfplug.corpus.read.batches import DocumentBatch
from hfplug.corpus.read.columns import Wanted
from hfplug.corpus.read.faults import Fault
from hfplug.corpus.read.kept import Kept, labels
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.records import Chats, Item, LongDocument, Records, Values
from hfplug.corpus.read.storage.files import ignore
from hfplug.corpus.read.typed import as_python
from hfplug.errors import SourceError

_FAULTS_LOOKED_PAST = 100


@dataclass(frozen=True, kw_only=True)
class Part(ABC):
    """A file or dataset, or the range `start:stop` of one. Picklable unless it is one-shot.

    The range counts what the format can seek to: row groups, rows or bytes. `dataclasses.replace`
    with the start, stop, size and documents of a range gives that range back from the whole.
    """

    name: str  # of the file or split, as shown to the user
    identity: str = ""  # of the whole file or dataset
    origin: str = ""
    options: ReadOptions
    size: int = 0  # about the bytes of text; on disk if compressed, and 0 if unknown
    documents: int | None = None  # if known without reading
    start: int = 0
    stop: int | None = None
    kept: Kept | None = None

    @property
    def one_shot(self) -> bool:
        """Whether it can be read only once, and only by this process."""
        return False

    @property
    def is_stream(self) -> bool:
        return self.one_shot

    @property
    def is_one_document(self) -> bool:
        return type(self).__name__ == "TextPart"

    @property
    def stored_bytes(self) -> int | None:
        return getattr(getattr(self, "file", None), "size", None)

    @property
    def is_identified(self) -> bool:
        """Whether the identity changes when the contents do."""
        return not self.one_shot

    @property
    def local_paths(self) -> tuple[str, ...]:
        """The files of this machine that it reads, however they were named."""
        return ()

    @property
    def partitions(self) -> dict[str, str | None]:
        """Columns that have one value for all rows, and that the rows need not hold."""
        return {}

    def had_identity(self, stored: str) -> bool:
        """Whether this release or the first would have stored that identity for it."""
        return stored == self.identity

    def as_first_release(self) -> Self:
        """With the identity and size that release 0.1.0 saw. They may hold a URL's secrets."""
        return self

    def check_unchanged(self) -> None:  # noqa: B027 (only a file can change)
        """Raise `SourceError` if the source is no longer the one that was opened."""

    def split(self, target_bytes: int) -> list["Part"]:
        """Consecutive ranges of about `target_bytes`, as far as the format allows."""
        return [self]

    @abstractmethod
    def _read(self, advance: Advance) -> Iterator[Item]:
        """The stored documents and the bad records. `advance` counts what `size` does."""

    @property
    def wanted(self) -> Wanted:
        others = dict.fromkeys(self.kept.names if self.kept else (), "keep")
        if self.options.group_by is not None:
            others[self.options.group_by] = "group_by"
        return Wanted(self.name, self.options.column, others, frozenset(self.partitions))

    def read(
        self,
        core: Core,
        advance: Advance = ignore,
        *,
        whole: bool = False,
        chat: ChatOptions | None = None,
    ) -> Iterator[DocumentBatch]:
        """The documents in order. A long text file comes in pieces, unless it is wanted `whole`.

        The amounts given to `advance` add up to `size`, if that is known.
        """
        return (batch for _, batch in self.read_for_each([core], advance, whole=whole, chat=chat))

    def read_for_each(
        self,
        cores: Sequence[Core],
        advance: Advance = ignore,
        *,
        whole: bool = False,
        chat: ChatOptions | None = None,
    ) -> Iterator[tuple[int, DocumentBatch]]:
        """The batches of each tokenizer, by its index, from one reading."""
        left, good = self.size, self.start

        def advance_within_size(amount: int) -> None:
            nonlocal left
            amount = min(amount, left) if self.size else amount
            left -= amount
            advance(amount)

        items, chat = self._read(advance_within_size), chat or ChatOptions()
        pairs = (pair for item in items for pair in self._batches(item, cores, whole, chat))
        for index, batch in pairs:
            if batch.skipped and not self.options.skip_bad:
                self.check_unchanged()
                helps = bool(good) or _mostly_good(later for _, later in pairs)
                raise batch.skipped[0].error(skipping_helps=helps)
            good += len(batch.texts)
            yield index, batch
        self.check_unchanged()
        advance(max(left, 0))

    def _batches(
        self, item: Item, cores: Sequence[Core], whole: bool, chat: ChatOptions
    ) -> Iterable[tuple[int, DocumentBatch]]:
        if isinstance(item, Fault):
            return enumerate([batches.skipping(item)] * len(cores))
        columns = self._other_columns(item)
        groups = None if self.options.group_by is None else labels(columns[self.options.group_by])
        if isinstance(item, LongDocument):
            return batches.long_batches(item, cores, whole, groups)
        kept = self.kept and self.kept.batch(self.name, columns)
        if not isinstance(item.documents, Chats):
            batch = replace(batches.text_batch(item.documents), groups=groups, kept=kept)
            return enumerate([batch] * len(cores))
        rendered = (batches.chat_batch(self.name, item, core, chat) for core in cores)
        return (
            (index, piece)
            for index, batch in enumerate(rendered)
            for piece in batches.without_refused(replace(batch, groups=groups, kept=kept))
        )

    def _other_columns(self, item: Records | LongDocument) -> dict[str, Values]:
        columns = dict(item.columns) if isinstance(item, Records) else {}
        for name, value in self.partitions.items():
            if name in self.wanted.others:
                stored = as_python(columns.get(name, []))
                if all(each is None for each in stored):
                    columns[name] = [value] * (
                        len(item.documents) if isinstance(item, Records) else 1
                    )
        return columns

    def sample(self) -> dict[str, Values] | None:
        """The other columns of its first documents, if it has any."""
        items = (item for item in self._read(ignore) if not isinstance(item, Fault))
        return next(map(self._other_columns, items), None)


def _mostly_good(after_fault: Iterator[DocumentBatch]) -> bool:
    """Whether good records follow a bad first one. If not, an option is wrong and not the data."""
    balance = -1
    with suppress(SourceError):
        for batch in islice(after_fault, _FAULTS_LOOKED_PAST):
            if (balance := balance + len(batch.texts) - len(batch.skipped)) >= 0:
                return True
    return False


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
