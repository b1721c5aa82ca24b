"""Compare the ids of a whole corpus with those of `tokenizers`."""

from dataclasses import dataclass, field, replace

import numpy as np

from hfplug.arrays.flat import Texts
from hfplug.core import Core
from hfplug.corpus.progress import Advance
from hfplug.corpus.read import Corpus
from hfplug.corpus.stats.skips import Skipped
from hfplug.verification.comparison import compare_batch
from hfplug.verification.mismatch import Mismatch

_MISMATCHES_KEPT = 100


@dataclass
class Check:
    documents: int = 0
    bytes: int = 0
    tokens: int = 0
    differing: int = 0
    mismatches: list[tuple[str, Mismatch]] = field(default_factory=list)  # each with its file
    skipped: Skipped = Skipped()


def check_corpus(
    corpus: Corpus, core: Core, add_special_tokens: bool, limit: int | None, advance: Advance
) -> Check:
    """A mismatch's `document` is its row in its file."""
    check = Check()
    for part in corpus.parts:
        row = 0
        for batch in part.read(core, whole=True):
            check.skipped += Skipped.of(batch.skipped)
            present = np.ones(len(batch.texts), bool) if batch.nulls is None else ~batch.nulls
            rows = np.flatnonzero(present)[: limit and limit - check.documents]
            if len(rows):
                # Null rows are empty, so the others lie end to end without them.
                texts = Texts(batch.texts.data, batch.texts.bounds[np.append(rows, rows[-1] + 1)])
                tokens, found = compare_batch(
                    core, texts, add_special_tokens and not batch.templated, 0
                )
                check.documents += len(texts)
                check.bytes += texts.nbytes
                check.tokens += tokens
                check.differing += len(found)
                check.mismatches += [
                    (part.name, replace(one, document=row + int(rows[one.document])))
                    for one in found[: _MISMATCHES_KEPT - len(check.mismatches)]
                ]
                advance(texts.nbytes)
            if check.documents == limit:
                return check
            row += len(batch.texts) + len(batch.skipped)
    return check
