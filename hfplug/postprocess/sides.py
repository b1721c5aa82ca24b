"""One side of a batch, its texts or their pairs, and the bare tokens of that side."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hfplug.arrays.flat import BARE, Alignment, Int64s, Rows, RowTemplate, Texts
from hfplug.core import Core


@dataclass(frozen=True, slots=True)
class Side:
    """With `word_bounds`, `texts` holds words, and sample i has those between its two bounds."""

    texts: Texts
    word_bounds: Int64s | None = None
    check: Callable[[Texts, RowTemplate, Rows], None] | None = None  # sees all that is encoded

    def encode(self, core: Core, row_template: RowTemplate = BARE) -> Rows:
        """A side of words takes a template with a limit at most, and applies it to each word."""
        rows = core.encode(self.texts, row_template)
        if self.check:
            self.check(self.texts, row_template, rows)
        return rows if self.word_bounds is None else self._join_words(rows)

    def align(self, core: Core) -> Alignment:
        backend: Any = core.backend
        found: Alignment = backend.align(self.texts)
        if self.check:
            self.check(self.texts, BARE, found.rows)
        if self.word_bounds is None:
            return found
        # Offsets stay relative to each word, and a token's word is the one that was passed in.
        firsts = np.repeat(self.word_bounds[:-1], np.diff(self.word_bounds))
        numbers = (np.arange(len(firsts)) - firsts).astype(np.int32)
        words = np.repeat(numbers, np.diff(found.rows.bounds))
        rows = self._join_words(found.rows)
        return Alignment(rows, found.starts, found.ends, words, found.spellings)

    def _join_words(self, words: Rows) -> Rows:
        return Rows(words.ids, words.bounds[self.word_bounds])
