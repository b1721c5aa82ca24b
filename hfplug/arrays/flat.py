"""The flat buffers that pass between Arrow, the scheduler and the engine."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]


def bounds_of(lengths: Iterable[int] | Int64s) -> Int64s:
    """The n + 1 edges of n rows that lie end to end."""
    sizes = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


@dataclass(frozen=True, slots=True)
class Texts:
    """Documents as valid UTF-8: row i is `data[bounds[i]:bounds[i + 1]]`.

    A document that was divided at a safe cut is the last row of one `Texts`, which is
    `unfinished`, and the first row of the next, which is `continued`.
    """

    data: Bytes
    bounds: Int64s
    continued: bool = False
    unfinished: bool = False

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> "Texts":
        rows = [string.encode() for string in strings]
        return cls(np.frombuffer(b"".join(rows), np.uint8), bounds_of(map(len, rows)))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def nbytes(self) -> int:
        return int(self.bounds[-1] - self.bounds[0])

    def strings(self) -> list[str]:
        view = self.data.data
        return [str(view[start:end], "utf-8") for start, end in pairwise(self.bounds.tolist())]


@dataclass(frozen=True, slots=True)
class Rows:
    """Token ids: row i is `ids[bounds[i]:bounds[i + 1]]`, and `bounds[0]` is 0."""

    ids: Int32s
    bounds: Int64s

    def __len__(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True, slots=True)
class RowTemplate:
    """What a row holds: `prefix`, the document's first `limit` ids, and `suffix`.

    A continued row gets no prefix and an unfinished one no suffix. Encoding stops at the limit,
    so a document with a limit is never divided.
    """

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    limit: int | None = None

    @property
    def special_tokens(self) -> int:
        return len(self.prefix) + len(self.suffix)

    def ending_with(self, eos_id: int | None) -> "RowTemplate":
        """With one end-of-text id at its end. T5 and RoBERTa have it there already."""
        if eos_id is None or self.suffix[-1:] == (eos_id,):
            return self
        return RowTemplate(self.prefix, (*self.suffix, eos_id), self.limit)


BARE = RowTemplate()


@dataclass(frozen=True, slots=True)
class Alignment:
    """Bare rows with each token's place in its document, before any post-processor.

    `starts` and `ends` count characters, and `words` numbers the pre-tokenizer's pieces.
    `spellings` holds, by index into `rows.ids`, the tokens that are spelled as they stood in the
    text and not as in the vocabulary: added tokens, and Unigram's unknown runs.
    """

    rows: Rows
    starts: Int32s
    ends: Int32s
    words: Int32s
    spellings: dict[int, str]
