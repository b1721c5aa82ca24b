"""Divide a batch into sub-batches that any process can encode, and join their ids again."""

from dataclasses import dataclass

import numpy as np

from hfplug.arrays.flat import Int32s, Int64s, Rows, RowTemplate, Texts, bounds_of
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy

NO_IDS: Int32s = np.empty(0, np.int32)


@dataclass(slots=True, eq=False)
class SubBatch:
    number: int
    first_row: int
    texts: Texts
    cost: int


def work_on(backend: Backend, texts: Texts, row_template: RowTemplate | None) -> Rows:
    """Encode, or count if there is no template. Counted rows have bounds but no ids."""
    if row_template is None:
        return Rows(NO_IDS, bounds_of(backend.count(texts)))
    return backend.encode(texts, row_template)


class Slicer:
    """Takes sub-batches off the front of a batch. With a limit, it never divides a document."""

    def __init__(self, backend: Backend, texts: Texts, limit: int | None) -> None:
        self._backend = backend
        self._texts = texts
        self._divisible = limit is None
        # The running cost at each row's start. With no limit, that is its place in the data.
        self._marks: Int64s = texts.bounds
        if limit is not None:
            most = min(max(limit, 1) * policy.BYTES_PER_LIMITED_ID, texts.nbytes)
            self._marks = bounds_of(np.minimum(np.diff(texts.bounds), most))
        self._rows = len(texts)
        self._row = 0
        self._mark = self._marks.item(0)
        self._continued = texts.continued
        self._taken = 0
        self.remaining: int = self._marks.item(-1) - self._mark

    def __bool__(self) -> bool:
        return self._row < self._rows

    def take(self, cost: int) -> SubBatch:
        """The next sub-batch, of about this cost."""
        texts, row = self._texts, self._row
        stop, mark = self._find_end(cost) if self._divisible else self._find_row_end(cost)
        divided = mark < self._marks.item(stop)
        bounds = texts.bounds[row : stop + 1]
        if self._divisible:
            bounds = bounds.copy()
            bounds[0], bounds[-1] = self._mark, mark
        unfinished = divided or (texts.unfinished and stop == self._rows)
        part = Texts(texts.data, bounds, self._continued, unfinished)
        sub_batch = SubBatch(self._taken, row, part, mark - self._mark)
        self._row, self._mark, self._continued = stop - divided, mark, divided
        self._taken += 1
        self.remaining -= sub_batch.cost
        return sub_batch

    def _find_end(self, cost: int) -> tuple[int, int]:
        """The row after the sub-batch's last, and where it ends: between rows if that is near."""
        marks, target, slack = self._marks, self._mark + cost, cost // 4
        stop = min(self._rows, self._row + policy.MOST_SUB_BATCH_ROWS)
        if marks.item(stop) <= target + slack:
            return stop, marks.item(stop)
        stop = int(marks.searchsorted(target, "right"))
        start, end = marks.item(stop - 1), marks.item(stop)
        if start >= target - slack:
            return stop - 1, start
        if end <= target + slack:
            return stop, end
        return stop, int(self._backend.next_cut(self._texts.data, target, end))

    def _find_row_end(self, cost: int) -> tuple[int, int]:
        bounds = self._texts.bounds
        stop = min(
            int(self._marks.searchsorted(self._mark + cost)),
            int(bounds.searchsorted(bounds.item(self._row) + policy.SLOT_BYTES // 2)),
            self._row + policy.MOST_SUB_BATCH_ROWS,
            self._rows,
        )
        return stop, self._marks.item(stop)


class Joiner:
    """Lays the sub-batches' ids end to end in one buffer, whatever order they come in."""

    def __init__(self, rows: int, cost: int) -> None:
        self._bounds = np.zeros(rows + 1, np.int64)
        self._ids = NO_IDS
        self._filled = 0
        self._cost_to_come = self._cost = cost
        self._next = 0
        self.early: dict[int, tuple[SubBatch, Rows]] = {}

    def add(self, sub_batch: SubBatch, rows: Rows, *, borrowed: bool = False) -> None:
        """Take a sub-batch's ids. `borrowed` ones are about to be overwritten."""
        if sub_batch.number != self._next:
            kept = Rows(rows.ids.copy(), rows.bounds.copy()) if borrowed else rows
            self.early[sub_batch.number] = sub_batch, kept
            return
        self._append(sub_batch, rows)
        while self._next in self.early:
            self._append(*self.early.pop(self._next))

    def result(self) -> Rows:
        if len(self._ids) > 2 * self._filled:
            self._ids.resize(self._filled, refcheck=False)
        return Rows(self._ids[: self._filled], self._bounds)

    def _append(self, sub_batch: SubBatch, rows: Rows) -> None:
        start, end = self._filled, self._filled + rows.bounds.item(-1)
        # A divided document's end is written once for each part, and the last value stands.
        after = sub_batch.first_row + 1
        np.add(rows.bounds[1:], start, out=self._bounds[after : after + len(rows)])
        self._cost_to_come -= sub_batch.cost
        if len(rows.ids):
            if end > len(self._ids):
                self._grow(end)
            self._ids[start:end] = rows.ids
        self._filled = end
        self._next += 1

    def _grow(self, needed: int) -> None:
        """Make ample room for the rest at the density so far. Unwritten pages take no memory."""
        density = min(needed / max(self._cost - self._cost_to_come, 1), 1)
        room = max(needed + int(1.5 * density * self._cost_to_come), len(self._ids) * 5 // 4)
        ids = np.empty(room, np.int32)
        ids[: self._filled] = self._ids[: self._filled]
        self._ids = ids
