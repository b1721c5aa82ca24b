"""From spans of characters to a mask of tokens. As in transformers, any overlap counts."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Bytes, Int64s, Rows, Texts
from hfplug.backends.native import NativeBackend
from hfplug.core import Core
from hfplug.postprocess.arrow import encode_columns
from hfplug.postprocess.options import Options
from hfplug.postprocess.sequences import Sequences
from hfplug.spec.post_processors import read_template

Mask = NDArray[np.bool_]

_OFFSETS = Options(False, None, None, ("offset_mapping",))
_ROW_SHIFT = 32  # a row's number above a position makes one order for a whole batch
_FIRST_COMBINING_BYTE = 0xCC  # NFC changes nothing below U+0300


@dataclass(frozen=True)
class Spans:
    """Each span's row, and its start and end in characters. They are sorted by row and start."""

    rows: Int64s
    starts: Int64s
    ends: Int64s

    @classmethod
    def of(cls, edges: Sequence[Sequence[int]]) -> "Spans":
        """From each row's starts and ends in turn."""
        flat = np.maximum(np.fromiter(chain.from_iterable(edges), np.int64), 0)
        counts = np.fromiter(map(len, edges), np.int64) // 2
        return cls(np.repeat(np.arange(len(edges)), counts), flat[::2], flat[1::2])

    def of_rows(self, kept: Mask) -> "Spans":
        """Those of the `kept` rows, which are numbered anew."""
        chosen = kept[self.rows]
        return Spans(np.cumsum(kept)[self.rows[chosen]] - 1, self.starts[chosen], self.ends[chosen])


def assistant_mask(core: Core, texts: Texts, rows: Rows, spans: Spans) -> Mask:
    """For each of the bare ids in `rows`, whether its token overlaps a span of its text."""
    if not len(spans.rows):
        return np.zeros(len(rows.ids), np.bool_)
    backend = core.backend
    if not isinstance(backend, NativeBackend) or not _has_widths(backend):
        return _by_alignment(core, texts, spans)
    mask, inexact = _by_widths(backend, texts, rows, spans)
    if inexact.any():
        others = Texts.from_strings(text_of(texts, row) for row in np.flatnonzero(inexact).tolist())
        found = _by_alignment(core, others, spans.of_rows(inexact))
        mask[np.repeat(inexact, np.diff(rows.bounds))] = found
    return mask


def _has_widths(backend: NativeBackend) -> bool:
    """Widths know nothing of a post-processor that trims spaces off the offsets."""
    trims = read_template(backend.post_processor, False, False).trims
    return len(backend.token_widths) > 0 and not trims


def _by_widths(backend: NativeBackend, texts: Texts, rows: Rows, spans: Spans) -> tuple[Mask, Mask]:
    """The mask, and the rows for which it may be wrong. See tables/widths.py."""
    data, bounds = texts.data[texts.bounds[0] : texts.bounds[-1]], texts.bounds - texts.bounds[0]
    offsets = np.zeros(len(rows.ids) + 1, np.int32)  # a batch has fewer than 2**31 bytes
    backend.token_widths.take(rows.ids, out=offsets[1:], mode="wrap")  # this mode needs no buffer
    offsets.cumsum(out=offsets, dtype=np.int32)
    inexact = np.diff(offsets[rows.bounds]) != np.diff(bounds)
    if backend.composes:
        for row in np.flatnonzero(np.diff(_places(data >= _FIRST_COMBINING_BYTE, bounds))).tolist():
            inexact[row] |= not unicodedata.is_normalized("NFC", text_of(texts, row))

    first, last = rows.bounds[spans.rows], rows.bounds[spans.rows + 1]
    in_rows = np.minimum(_in_bytes(data, bounds[spans.rows], spans), offsets[last] - offsets[first])
    starts, ends = (in_rows + offsets[first]).astype(np.int32)
    starts = np.clip(offsets.searchsorted(starts, "right") - 1, first, last)
    ends = np.clip(offsets.searchsorted(ends), first, last)
    # The tokens lie outside and inside spans by turns, once overlaps are taken off.
    edges = np.maximum.accumulate(np.stack([starts, ends], axis=1).ravel())
    runs = np.diff(edges, prepend=0, append=len(rows.ids))
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs), inexact


def _places(flags: Mask, bounds: Int64s) -> Int64s:
    return np.flatnonzero(flags).searchsorted(bounds)


def _in_bytes(data: Bytes, row_starts: Int64s, spans: Spans) -> Int64s:
    """The starts and the ends, counted in bytes of their rows."""
    continuations = np.flatnonzero(data.view(np.int8) < -0x40)
    characters_before = continuations - np.arange(len(continuations))
    characters = np.stack([spans.starts, spans.ends]) + row_starts
    characters -= continuations.searchsorted(row_starts)
    found: Int64s = characters + characters_before.searchsorted(characters, "right") - row_starts
    return found


def _by_alignment(core: Core, texts: Texts, spans: Spans) -> Mask:
    offsets = encode_columns(core, _OFFSETS, [Sequences(texts)])["offset_mapping"]
    pairs = offsets.flatten().flatten().to_numpy().reshape(-1, 2)
    return overlapping(pairs, offsets.value_lengths().to_numpy(), spans)


def overlapping(offsets: Int64s, lengths: Int64s, spans: Spans) -> Mask:
    """The mask from each token's start and end, in rows of these `lengths`."""
    starts, ends = offsets.T + (np.repeat(np.arange(len(lengths)), lengths) << _ROW_SHIFT)
    base = spans.rows << _ROW_SHIFT
    # For each token, the first span that does not end before it.
    nearest = np.maximum.accumulate(base + spans.ends).searchsorted(
        np.maximum.accumulate(starts), "right"
    )
    mask: Mask = ends > np.append(base + spans.starts, np.iinfo(np.int64).max)[nearest]
    return mask


def text_of(texts: Texts, row: int) -> str:
    return Texts(texts.data, texts.bounds[row : row + 2]).strings()[0]


def row_any(mask: Mask, bounds: Int64s) -> Mask:
    """Whether each row has a token in the mask."""
    found = np.diff(bounds) > 0
    found[found] = np.logical_or.reduceat(mask, bounds[:-1][found])
    return found


def row_sums(mask: Mask, bounds: Int64s) -> Int64s:
    """How many tokens of each row are in the mask."""
    return np.diff(_places(mask, bounds))
