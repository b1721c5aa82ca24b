"""Divide a batch into sub-batches that any process can work on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hfplug.arrays.flat import Int64s, Texts, bounds_of
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy


@dataclass(slots=True, eq=False)
class SubBatch:
    number: int
    first_row: int
    items: Any  # `Texts`, or one task
    cost: int


class TextSlicer:
    """Takes sub-batches off the front of a batch.

    Given `costs`, one for each row, it keeps documents whole. Otherwise a byte costs 1, and a
    document may be divided at a safe cut.
    """

    def __init__(self, backend: Backend, texts: Texts, costs: Int64s | None = None) -> None:
        self._backend = backend
        self._texts = texts
        self._divisible = costs is None
        # The running cost at each row's start. Without `costs`, that is its place in the data.
        self._marks = texts.bounds if costs is None else bounds_of(costs)
        self._rows = len(texts)
        self._row = 0
        self._mark: int = self._marks.item(0)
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


class TaskSlicer:
    """Makes a sub-batch of each task. Their costs are unknown, so all count the same."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        self._tasks = tasks
        self._taken = 0

    def __bool__(self) -> bool:
        return self._taken < len(self._tasks)

    @property
    def remaining(self) -> int:
        return (len(self._tasks) - self._taken) * policy.SHARE

    def take(self, cost: int) -> SubBatch:
        number, self._taken = self._taken, self._taken + 1
        return SubBatch(number, number, self._tasks[number], policy.SHARE)


Slicer = TextSlicer | TaskSlicer
