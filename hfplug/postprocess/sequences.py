"""The first sequences of a batch, or the second ones of its pairs, and their bare tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hfplug.arrays.flat import BARE, Alignment, Int64s, Rows, RowTemplate, Texts
from hfplug.core import Core


@dataclass(frozen=True, slots=True)
class Sequences:
    """With `word_bounds`, `texts` holds words, and sample i has those between its two bounds."""

    texts: Texts
    word_bounds: Int64s | None = None
    check: Callable[[Core, Texts, RowTemplate, Rows], None] | None = None  # sees what is encoded

    def encode(self, core: Core, row_template: RowTemplate = BARE) -> Rows:
        """With words, the template may hold a limit only, which applies to each word."""
        rows = core.encode(self.texts, row_template)
        if self.check:
            self.check(core, self.texts, row_template, rows)
        return rows if self.word_bounds is None else Rows(rows.ids, rows.bounds[self.word_bounds])

    def align(self, core: Core) -> Alignment:
        found = core.scheduler.align(self.texts)
        if self.check:
            self.check(core, self.texts, BARE, found.rows)
        if self.word_bounds is None:
            return found
        # Offsets stay relative to each word, and a token's word is the one that was passed in.
        firsts = np.repeat(self.word_bounds[:-1], np.diff(self.word_bounds))
        numbers = (np.arange(len(firsts)) - firsts).astype(np.int32)
        words = np.repeat(numbers, np.diff(found.rows.bounds))
        rows = Rows(found.rows.ids, found.rows.bounds[self.word_bounds])
        return Alignment(rows, found.starts, found.ends, words, found.spellings)
