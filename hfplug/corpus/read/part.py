"""A range of whole documents that can be read on its own, and the format that reads it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from hfplug.corpus.progress import Advance
from hfplug.corpus.read.batch import Item
from hfplug.corpus.read.columns import Projection
from hfplug.corpus.read.kept import Kept
from hfplug.corpus.read.options import ReadOptions
from hfplug.corpus.read.storage.files import File, Source
from hfplug.corpus.read.storage.urls import redact_url

WHOLE = 1 << 62  # as a target size, it cuts nothing


def unsplit(part: "Part", target_bytes: int) -> list["Part"]:
    return [part]


class Format(NamedTuple):
    """`read` gives a part's records, and tells `advance` of its progress in the unit of the size.

    For a damaged file it may raise one of `READ_ERRORS`. `split` cuts a part into consecutive
    ranges of about a target size, and notes what it learns of their sizes and documents.
    """

    read: Callable[["Part", Advance], Iterable[Item]]
    split: Callable[["Part", int], list["Part"]] = unsplit


@dataclass(frozen=True, kw_only=True)
class Part:
    """A file or dataset, or the range `start:stop` of one. Picklable unless it is a stream.

    The range counts what the format can seek to: row groups, rows or bytes. `dataclasses.replace`
    with the stop, size and documents of several consecutive ranges joins them.
    """

    source: Source
    format: Format
    options: ReadOptions
    name: str  # this and the next two may be stored, as they hold no secret
    origin: str  # the folder, glob or other source that the user named
    identity: str  # of the whole file or dataset
    size: int  # about the bytes of text; on disk if compressed, and 0 if unknown
    documents: int | None = None  # if known without reading
    start: int = 0
    stop: int | None = None
    first_row: int = 0  # of a range of row groups or record batches
    kept: Kept | None = None
    for_labels: bool = False

    @classmethod
    def whole(
        cls, source: Source, format: Format, options: ReadOptions, origin: str, for_labels: bool
    ) -> "Part":
        part = cls(
            source=source,
            format=format,
            options=options,
            name=redact_url(source.name),
            origin=origin,
            identity=source.identity,
            size=source.stored_bytes or 0,
            for_labels=for_labels,
        )
        return part.split(WHOLE)[0]

    @property
    def file(self) -> File:
        assert isinstance(self.source, File)
        return self.source

    @property
    def is_stream(self) -> bool:
        """Whether it can be read only once, and only by this process."""
        return self.source.is_stream

    @property
    def is_identified(self) -> bool:
        """Whether the identity changes when the contents do."""
        return self.source.is_identified

    @property
    def is_one_document(self) -> bool:
        """Whether it is a text file that is not divided into documents."""
        return self.documents == 1 and self.stop is None

    @property
    def stored_bytes(self) -> int | None:
        return self.source.stored_bytes

    @property
    def local_paths(self) -> tuple[str, ...]:
        return self.source.local_paths

    @property
    def projection(self) -> Projection:
        others = dict.fromkeys(self.kept.names if self.kept else (), "keep")
        if self.options.group_by is not None:
            others[self.options.group_by] = "group_by"
        optional = frozenset(self.source.partitions if others else ())
        return Projection(self.source.name, self.options.column, others, optional, self.for_labels)

    def check_unchanged(self) -> None:
        self.source.check_unchanged()

    def split(self, target_bytes: int) -> list["Part"]:
        return self.format.split(self, target_bytes)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": self.source.to_send(self)}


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
