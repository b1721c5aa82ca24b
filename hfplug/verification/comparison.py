"""`verify`: compare every document with the library that defines the right ids."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from hfplug.arrays.flat import Texts
from hfplug.core import Core
from hfplug.inputs import as_texts
from hfplug.inputs.containers import as_rows, is_arrow
from hfplug.pickling import reduced
from hfplug.tokenizer import core_of
from hfplug.verification.mismatch import Mismatch, locate_mismatch
from hfplug.verification.references import Reference, auto_tokenizer_of, reference_of

_BATCH_ROWS = 1000
_BATCH_BYTES = 2_000_000  # `tokenizers` needs about a hundred times a batch's size in memory
_SHOWN_MISMATCHES = 10
_QUIET_SECONDS = 3


@dataclass
class AutoComparison:
    """How AutoTokenizer's ids differ from those of the files. It is no fault in hfplug."""

    differing: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)  # the first few
    error: str | None = None  # why the comparison did not start, or did not finish

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(type(self), **vars(self))

    def __str__(self) -> str:
        if self.error is not None:
            return f"AutoTokenizer was not compared: {self.error}"
        if not self.differing:
            return "AutoTokenizer gives the same ids"
        return (
            f"AutoTokenizer rebuilds this pipeline, and gives other ids for {self.differing:,} "
            f"document(s). The first is {self.mismatches[0]}. For its ids, use "
            "hfplug.Tokenizer.from_hf(AutoTokenizer.from_pretrained(...)), or the folder that its "
            "save_pretrained writes."
        )


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if no document differs from the `reference` library."""

    documents: int
    tokens: int
    backend: str
    mismatches: list[Mismatch]
    reference: str = "tokenizers"
    auto_tokenizer: AutoComparison | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(type(self), **vars(self))

    @property
    def ok(self) -> bool:
        return not self.mismatches

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        headline = (
            f"{len(self.mismatches):,} of {self.documents:,} documents differ from "
            f"{self.reference} ({self.tokens:,} tokens, {self.backend} backend)"
        )
        lines = "\n  ".join([headline, *map(str, self.mismatches[:_SHOWN_MISMATCHES])])
        return f"{lines}\n{self.auto_tokenizer}" if self.auto_tokenizer else lines


class Comparer:
    """Compares batch after batch, and keeps the totals."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.reference = reference_of(core)
        self.documents = self.tokens = 0
        self.auto: AutoComparison | None
        try:
            self._auto_tokenizer = auto_tokenizer_of(core)
            self.auto = AutoComparison() if self._auto_tokenizer else None
        except Exception as error:  # whatever it is, the comparison that counts can go on
            self._auto_tokenizer, self.auto = None, AutoComparison(error=str(error))

    def compare(self, texts: Texts, add_special_tokens: bool) -> list[Mismatch]:
        """The documents that differ, numbered within `texts`."""
        row_template = self.core.row_template(add_special_tokens)
        rows, strings = self.core.encode(texts, row_template), texts.strings()
        ours = [rows.ids[start:end].tolist() for start, end in pairwise(rows.bounds.tolist())]

        def differences(reference: Reference) -> list[tuple[int, list[int]]]:
            expected = reference.encode(strings, add_special_tokens)
            return [(row, ids) for row, ids in enumerate(expected) if ids != ours[row]]

        def located(reference: Reference, row: int, expected: list[int]) -> Mismatch:
            found = (row, strings[row], expected, ours[row], len(row_template.prefix))
            return locate_mismatch(self.core, reference.name, *found)

        if self.auto and self._auto_tokenizer and self.auto.error is None:
            try:
                differing = differences(self._auto_tokenizer)
            except Exception as error:  # some classes refuse some texts
                differing, self.auto.error = [], str(error)
            self.auto.differing += len(differing)
            for row, ids in differing[: _SHOWN_MISMATCHES - len(self.auto.mismatches)]:
                mismatch = located(self._auto_tokenizer, row, ids)
                self.auto.mismatches.append(replace(mismatch, document=self.documents + row))
        self.documents += len(texts)
        self.tokens += len(rows.ids)
        return [located(self.reference, *each) for each in differences(self.reference)]


def verify(tok: Any, texts: Any, add_special_tokens: bool = True) -> Verification:
    """Encode `texts` with both hfplug and `tokenizers`, and report each document that differs.

    It runs at the speed of `tokenizers`, a batch at a time, so `texts` may be of any size. An
    encoding of tiktoken is compared with tiktoken. A folder or hub model is also compared with
    AutoTokenizer, which is reported apart and does not change `ok`.
    """
    comparer = Comparer(core_of(tok))
    mismatches: list[Mismatch] = []
    total = len(texts) if isinstance(texts, Sized) else None
    with tqdm(total=total, desc="Verifying", unit=" documents", delay=_QUIET_SECONDS) as progress:
        for batch in _batches(texts):
            first = comparer.documents
            found = comparer.compare(batch, add_special_tokens)
            mismatches += [replace(one, document=first + one.document) for one in found]
            progress.update(len(batch))
    totals = comparer.documents, comparer.tokens, comparer.core.backend.name
    return Verification(*totals, mismatches, comparer.reference.name, comparer.auto)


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
