"""`verify`: compare every document with `tokenizers`."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from hfplug.arrays.flat import Texts
from hfplug.core import Core
from hfplug.inputs import as_texts
from hfplug.inputs.containers import as_rows, is_arrow
from hfplug.tokenizer import core_of
from hfplug.verification.mismatch import Mismatch, locate_mismatch

_BATCH_ROWS = 1000
_BATCH_BYTES = 2_000_000  # `tokenizers` needs about a hundred times a batch's size in memory
_SHOWN_MISMATCHES = 10
_QUIET_SECONDS = 3


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if no document differs."""

    documents: int
    tokens: int
    backend: str
    mismatches: list[Mismatch]

    @property
    def ok(self) -> bool:
        return not self.mismatches

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        headline = (
            f"{len(self.mismatches):,} of {self.documents:,} documents differ from tokenizers "
            f"({self.tokens:,} tokens, {self.backend} backend)"
        )
        return "\n  ".join([headline, *map(str, self.mismatches[:_SHOWN_MISMATCHES])])


def verify(tok: Any, texts: Any, add_special_tokens: bool = True) -> Verification:
    """Encode `texts` with both hfplug and `tokenizers`, and report each document that differs.

    It runs at the speed of `tokenizers`, a batch at a time, so `texts` may be of any size.
    """
    core = core_of(tok)
    documents = tokens = 0
    mismatches: list[Mismatch] = []
    total = len(texts) if isinstance(texts, Sized) else None
    with tqdm(total=total, desc="Verifying", unit=" documents", delay=_QUIET_SECONDS) as progress:
        for batch in _batches(texts):
            count, found = compare_batch(core, batch, add_special_tokens, documents)
            documents += len(batch)
            tokens += count
            mismatches += found
            progress.update(len(batch))
    return Verification(documents, tokens, core.backend.name, mismatches)


def _runs_of_rows(rows: Any) -> Iterator[Any]:
    if is_arrow(rows):
        return (rows[start : start + _BATCH_ROWS] for start in range(0, len(rows), _BATCH_ROWS))
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, _BATCH_ROWS)), [])


def _batches(texts: Any) -> Iterator[Texts]:
    """Runs of rows, divided further where they hold many bytes."""
    start = 0
    for part in _runs_of_rows(as_rows(texts)):
        batch = as_texts(part, what=f"the batch that starts at document {start}")
        edges = np.flatnonzero(np.diff(batch.bounds[:-1] // _BATCH_BYTES)) + 1
        for first, end in pairwise([0, *edges, len(batch)]):
            bounds = batch.bounds[first : end + 1]
            yield Texts(batch.data[bounds[0] : bounds[-1]], bounds - bounds[0])
        start += len(batch)


def compare_batch(
    core: Core, texts: Texts, add_special_tokens: bool, first: int
) -> tuple[int, list[Mismatch]]:
    """The number of tokens, and the documents that differ, numbered from `first`."""
    row_template = core.row_template(add_special_tokens)
    rows = core.encode(texts, row_template)
    strings = texts.strings()
    encodings = core.reference.encode_batch_fast(strings, add_special_tokens=add_special_tokens)
    found = []
    for row, (start, end) in enumerate(pairwise(rows.bounds.tolist())):
        expected, actual = encodings[row].ids, rows.ids[start:end].tolist()
        if actual != expected:
            found.append(
                locate_mismatch(
                    core.reference,
                    first + row,
                    strings[row],
                    expected,
                    actual,
                    len(row_template.prefix),
                )
            )
    return len(rows.ids), found
