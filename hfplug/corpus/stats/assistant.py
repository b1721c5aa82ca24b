"""Where the assistant's tokens lie in chats, from which any `max_length`'s loss of them follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hfplug.arrays.flat import Int64s
from hfplug.corpus.stats.value_counts import ValueCounts

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class AssistantSpans:
    """How often a run of the assistant's tokens starts and ends at each position in its chat."""

    chats: int = 0
    unmasked: int = 0  # the chats in which the runs could not be found
    starts: ValueCounts = field(default_factory=ValueCounts)
    ends: ValueCounts = field(default_factory=ValueCounts)

    @classmethod
    def sum(cls, parts: Sequence["AssistantSpans"]) -> "AssistantSpans":
        starts = ValueCounts.sum([part.starts for part in parts])
        ends = ValueCounts.sum([part.ends for part in parts])
        chats, unmasked = sum(p.chats for p in parts), sum(p.unmasked for p in parts)
        return cls(chats, unmasked, starts, ends)

    def tokens_from(self, position: int) -> int | None:
        if self.unmasked == self.chats:
            return None
        return self.ends.excess_over(position) - self.starts.excess_over(position)


def runs_of(mask: Mask, bounds: Int64s) -> tuple[Int64s, Int64s, Int64s]:
    """The row of each run of true values, and its start and end within that row."""
    is_edge = np.append(np.diff(mask, prepend=False), True)
    is_edge[bounds] = True
    edges = np.flatnonzero(is_edge)
    is_run = mask[edges[:-1]]
    starts, ends = edges[:-1][is_run], edges[1:][is_run]
    rows = np.searchsorted(bounds, starts, "right") - 1
    return rows, starts - bounds[rows], ends - bounds[rows]
