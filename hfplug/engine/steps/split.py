"""Divide pieces at the matches of a pattern. Every pre-tokenizer that splits comes to this."""

from typing import Final, final

from mypy_extensions import i64

from hfplug.engine.ints import Ints
from hfplug.engine.steps.matcher import Matcher
from hfplug.engine.steps.pieces import PLAIN, SPAN_FIELDS, Splitter, Text, push_any_span
from hfplug.engine.tables import SplitTable

# A piece is a row of parts: the matches, and the gaps between them.
GAP: Final = 0
MATCH: Final = 1
NOTHING: Final = 2


@final
class Split(Splitter):
    def __init__(self, table: SplitTable) -> None:
        self.matcher = Matcher(table.matcher)
        self.joins: i64 = table.joins  # bit 2a + b: a part of kind b joins one of kind a
        self.dropped: i64 = table.dropped  # the kind that is removed, or NOTHING

    def split(self, text: Text, start: i64, end: i64, out: Ints) -> None:
        chars = text.chars.items
        previous: i64 = NOTHING
        self.matcher.look_ahead(chars, start, end)
        at = searched = start
        while at < end:
            begin, stop = self.matcher.search(chars, start, searched, end)
            if at < begin:
                self._add(previous, GAP, at, begin, out)
                previous = GAP
            # An empty match counts, unless it stands at the end of another.
            if begin < stop or (begin < end and previous != MATCH):
                self._add(previous, MATCH, begin, stop, out)
                previous = MATCH
            at = stop
            searched = max(stop, begin + 1)

    def _add(self, previous: i64, kind: i64, start: i64, end: i64, out: Ints) -> None:
        if self.joins >> (2 * previous + kind) & 1:
            out.put(out.size - SPAN_FIELDS + 1, end)
        elif kind != self.dropped:
            push_any_span(out, start, end, PLAIN)  # even an empty one, which the next may join
