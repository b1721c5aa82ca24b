"""Put the results of sub-batches together, in order, whatever order they come in."""

from typing import Any

import numpy as np

from hfplug.arrays.flat import Alignment, Int32s, Rows, bounds_of
from hfplug.parallel.batch.sub_batches import SubBatch

NO_IDS: Int32s = np.empty(0, np.int32)


class Joiner:
    """Gives a list of the results."""

    def __init__(self) -> None:
        self.early: dict[int, tuple[SubBatch, Any]] = {}
        self._next = 0
        self._results: list[Any] = []

    def can_borrow(self, sub_batch: SubBatch) -> bool:
        """Whether `add` would be done with this result's memory when it returns."""
        return False

    def add(self, sub_batch: SubBatch, result: Any) -> None:
        self.early[sub_batch.number] = sub_batch, result
        while self._next in self.early:
            self._append(*self.early.pop(self._next))
            self._next += 1

    def result(self) -> Any:
        return self._results

    def _append(self, sub_batch: SubBatch, result: Any) -> None:
        self._results.append(result)


class AlignmentJoiner(Joiner):
    def result(self) -> Alignment:
        parts: list[Alignment] = self._results
        spellings: dict[int, str] = {}
        first_ids = bounds_of(len(part.rows.ids) for part in parts).tolist()
        for part, first_id in zip(parts, first_ids, strict=False):
            spellings |= {first_id + at: token for at, token in part.spellings.items()}
        lengths = np.concatenate([np.diff(part.rows.bounds) for part in parts])
        columns = [(part.rows.ids, part.starts, part.ends, part.words) for part in parts]
        ids, starts, ends, words = map(np.concatenate, zip(*columns, strict=True))
        return Alignment(Rows(ids, bounds_of(lengths)), starts, ends, words, spellings)


class RowJoiner(Joiner):
    """Copies ids to their place in one buffer as they come. Counted rows have no ids."""

    def __init__(self, rows: int, cost: int) -> None:
        super().__init__()
        self._bounds = np.zeros(rows + 1, np.int64)
        self._ids = NO_IDS
        self._filled = 0
        self._cost_to_come = self._cost = cost

    def can_borrow(self, sub_batch: SubBatch) -> bool:
        return sub_batch.number == self._next

    def result(self) -> Rows:
        if len(self._ids) > 2 * self._filled:
            self._ids.resize(self._filled, refcheck=False)
        return Rows(self._ids[: self._filled], self._bounds)

    def _append(self, sub_batch: SubBatch, result: Rows) -> None:
        start, end = self._filled, self._filled + result.bounds.item(-1)
        # A divided document's end is written once for each part, and the last value stands.
        after = sub_batch.first_row + 1
        np.add(result.bounds[1:], start, out=self._bounds[after : after + len(result)])
        self._cost_to_come -= sub_batch.cost
        if len(result.ids):
            if end > len(self._ids):
                self._grow(end)
            self._ids[start:end] = result.ids
        self._filled = end

    def _grow(self, needed: int) -> None:
        """Make ample room for the rest at the density so far. Unwritten pages take no memory."""
        density = min(needed / max(self._cost - self._cost_to_come, 1), 1)
        room = max(needed + int(1.5 * density * self._cost_to_come), len(self._ids) * 5 // 4)
        ids = np.empty(room, np.int32)
        ids[: self._filled] = self._ids[: self._filled]
        self._ids = ids
