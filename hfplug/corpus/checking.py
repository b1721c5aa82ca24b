"""Compare the ids of a whole corpus with those of the reference."""

from dataclasses import dataclass, field, replace

import numpy as np

from hfplug.arrays.flat import Texts
from hfplug.corpus.documents import read_documents
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus
from hfplug.corpus.stats.skips import Skipped
from hfplug.verification.comparison import Comparer
from hfplug.verification.mismatch import Mismatch

_MISMATCHES_KEPT = 100


@dataclass
class Check:
    bytes: int = 0
    differing: int = 0
    mismatches: list[tuple[str, Mismatch]] = field(default_factory=list)  # each with its file
    skipped: Skipped = Skipped()


def check_corpus(
    corpus: Corpus,
    comparer: Comparer,
    add_special_tokens: bool,
    limit: int | None,
    advance: Advance,
) -> Check:
    """A mismatch's `document` is its row in its file."""
    check = Check()
    for part in corpus.parts:
        row = 0
        for batch in read_documents(part, comparer.core, advance, whole=True):
            check.skipped += Skipped.of(batch.skipped)
            present = np.ones(len(batch.texts), bool) if batch.nulls is None else ~batch.nulls
            rows = np.flatnonzero(present)[: limit and limit - comparer.documents]
            if len(rows):
                # Null rows are empty, so the others lie end to end without them.
                texts = Texts(batch.texts.data, batch.texts.bounds[np.append(rows, rows[-1] + 1)])
                found = comparer.compare(texts, add_special_tokens and not batch.templated)
                check.bytes += texts.nbytes
                check.differing += len(found)
                check.mismatches += [
                    (part.name, replace(one, document=row + int(rows[one.document])))
                    for one in found[: _MISMATCHES_KEPT - len(check.mismatches)]
                ]
            if comparer.documents == limit:
                return check
            row += len(batch.texts) + len(batch.skipped)
    return check
