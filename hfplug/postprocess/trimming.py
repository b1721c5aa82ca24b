"""Trim spaces off offsets, as the ByteLevel and RoBERTa post-processors do."""

from weakref import WeakKeyDictionary

import numpy as np

from hfplug.arrays.flat import Alignment, Int32s, Int64s
from hfplug.core import Core

# Unicode's White_Space, and the byte-level spelling of a space.
_SPACES = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\u0120"
)
_UNSEEN = -1
# For each tokenizer, the leading and the trailing spaces of each id, filled as ids turn up.
_tables: WeakKeyDictionary[Core, Int32s] = WeakKeyDictionary()


def count_spaces(core: Core, alignment: Alignment) -> tuple[Int32s, Int32s]:
    """The number of spaces that begin, and that end, each token."""
    ids = alignment.rows.ids
    size = int(ids.max(initial=0)) + 1
    table = _tables.get(core)
    if table is None or table.shape[1] < size:
        table = _tables[core] = np.full((2, 2 * size), _UNSEEN, np.int32)
    # The trailing count is written last, so another thread never trusts half an entry.
    unseen = ids[table[1].take(ids) == _UNSEEN]
    if len(unseen):
        model = core.reference.model
        for id_ in set(unseen.tolist()):
            table[0, id_], table[1, id_] = _spaces(model.id_to_token(id_) or "")
    leading, trailing = table[0].take(ids), table[1].take(ids)
    for at, spelling in alignment.spellings.items():
        leading[at], trailing[at] = _spaces(spelling)
    return leading, trailing


def trim(
    spans: tuple[Int32s, Int32s],
    spaces: tuple[Int32s, Int32s],
    window_starts: Int64s,
    add_prefix_space: bool,
) -> tuple[Int32s, Int32s]:
    (starts, ends), (leading, trailing) = spans, spaces
    if add_prefix_space:  # one space at the very beginning is taken for the added one
        first = starts == 0
        first[window_starts] = True
        leading = np.where(first & (leading == 1), 0, leading)
    starts = np.minimum(starts + leading, ends)
    return starts, np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)


def _spaces(token: str) -> tuple[int, int]:
    return len(token) - len(token.lstrip(_SPACES)), len(token) - len(token.rstrip(_SPACES))
