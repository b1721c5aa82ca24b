"""Check a random share of a batch that has just been encoded, and raise on a mismatch."""

from collections.abc import Iterator

import numpy as np

from hfplug.arrays.flat import Int64s, Rows, RowTemplate, Texts
from hfplug.core import Core
from hfplug.errors import MismatchError
from hfplug.verification.mismatch import locate_mismatch
from hfplug.verification.references import reference_of

_ADVICE = "This is a bug in hfplug. Please report it with the tokenizer and the text."


def spot_check_rows(
    core: Core, texts: Texts, row_template: RowTemplate, rows: Rows, share: float
) -> None:
    for row, text, ids in _sample(core, texts, share, add_special_tokens=False):
        expected = [*row_template.prefix, *ids[: row_template.limit], *row_template.suffix]
        actual = rows.ids[rows.bounds[row] : rows.bounds[row + 1]].tolist()
        if actual != expected:
            found = locate_mismatch(
                core, reference_of(core).name, row, text, expected, actual, len(row_template.prefix)
            )
            raise MismatchError(f"Ids differ in this batch at {found}. {_ADVICE}")


def spot_check_counts(
    core: Core, texts: Texts, add_special_tokens: bool, counts: Int64s, share: float
) -> None:
    for row, text, ids in _sample(core, texts, share, add_special_tokens):
        if counts[row] != len(ids):
            raise MismatchError(
                f"Counts differ in this batch at document {row}, which starts {text[:80]!r}: "
                f"{reference_of(core).name} gives {len(ids)} and hfplug {counts[row]}. {_ADVICE}"
            )


def _sample(
    core: Core, texts: Texts, share: float, add_special_tokens: bool
) -> Iterator[tuple[int, str, list[int]]]:
    # A generator of its own leaves the user's seeded ones alone, and differs between forks.
    rows = np.flatnonzero(np.random.default_rng().random(len(texts)) < share).tolist()
    strings = [Texts(texts.data, texts.bounds[row : row + 2]).strings()[0] for row in rows]
    return zip(rows, strings, reference_of(core).encode(strings, add_special_tokens), strict=True)
