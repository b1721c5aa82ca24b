"""Check a random share of a batch that has just been encoded, and raise on a mismatch."""

from collections.abc import Iterator

import numpy as np

from hfplug.buffers import Frame, Int64s, Rows, Texts
from hfplug.errors import MismatchError
from hfplug.tokenizer import Tokenizer
from hfplug.verification.mismatch import locate_mismatch

_ADVICE = "This is a bug in hfplug. Please report it with the tokenizer and the text."


def spot_check_rows(tok: Tokenizer, texts: Texts, frame: Frame, rows: Rows, share: float) -> None:
    for row, text, ids in _sample(tok, texts, share, add_special_tokens=False):
        expected = [*frame.prefix, *ids[: frame.limit], *frame.suffix]
        actual = rows.ids[rows.bounds[row] : rows.bounds[row + 1]].tolist()
        if actual != expected:
            found = locate_mismatch(tok._reference, row, text, expected, actual, len(frame.prefix))
            raise MismatchError(f"Ids differ in this batch at {found}. {_ADVICE}")


def spot_check_counts(
    tok: Tokenizer, texts: Texts, add_special_tokens: bool, counts: Int64s, share: float
) -> None:
    for row, text, ids in _sample(tok, texts, share, add_special_tokens):
        if counts[row] != len(ids):
            raise MismatchError(
                f"Counts differ in this batch at document {row}, which starts {text[:80]!r}: "
                f"tokenizers gives {len(ids)} and hfplug {counts[row]}. {_ADVICE}"
            )


def _sample(
    tok: Tokenizer, texts: Texts, share: float, add_special_tokens: bool
) -> Iterator[tuple[int, str, list[int]]]:
    # A generator of its own leaves the user's seeded ones alone, and differs between forks.
    rows = np.flatnonzero(np.random.default_rng().random(len(texts)) < share).tolist()
    strings = [Texts(texts.data, texts.bounds[row : row + 2]).strings()[0] for row in rows]
    encodings = tok._reference.encode_batch_fast(strings, add_special_tokens=add_special_tokens)
    return zip(rows, strings, (encoding.ids for encoding in encodings), strict=True)
