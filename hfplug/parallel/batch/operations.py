"""The kinds of work that can be shared: how each is divided, done and joined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hfplug.arrays.flat import Alignment, Int32s, Rows, RowTemplate, Texts, bounds_of
from hfplug.backends.base import Backend
from hfplug.parallel.batch import policy
from hfplug.parallel.batch.joiners import NO_IDS, AlignmentJoiner, Joiner, RowJoiner
from hfplug.parallel.batch.sub_batches import Slicer, TaskSlicer, TextSlicer


@dataclass(frozen=True)
class Encode:
    row_template: RowTemplate

    @property
    def reads_all(self) -> bool:
        return self.row_template.limit is None

    def divide(self, backend: Backend, texts: Texts) -> tuple[Slicer, Joiner] | None:
        """None if copying the text to a worker would cost more than it saves."""
        costs = None
        if (limit := self.row_template.limit) is not None:
            most = min(max(limit, 1) * policy.BYTES_PER_LIMITED_ID, texts.nbytes)
            costs = np.minimum(np.diff(texts.bounds), most)
        slicer = TextSlicer(backend, texts, costs)
        if texts.nbytes > policy.MOST_BYTES_PER_COST * slicer.remaining:
            return None
        return slicer, RowJoiner(len(texts), slicer.remaining)

    def run(self, backend: Backend, texts: Texts, out: Int32s | None = None) -> Rows:
        """A worker passes its slot as `out`, which saves a copy of the ids."""
        return backend.encode(texts, self.row_template, out)


class Count:
    reads_all = True

    def divide(self, backend: Backend, texts: Texts) -> tuple[Slicer, Joiner]:
        return TextSlicer(backend, texts), RowJoiner(len(texts), texts.nbytes)

    def run(self, backend: Backend, texts: Texts, out: Int32s | None = None) -> Rows:
        return Rows(NO_IDS, bounds_of(backend.count(texts)))


class Align:
    reads_all = True

    def divide(self, backend: Backend, texts: Texts) -> tuple[Slicer, Joiner]:
        costs = policy.COST_OF_ALIGNING * np.diff(texts.bounds)
        return TextSlicer(backend, texts, costs), AlignmentJoiner()

    def run(self, backend: Any, texts: Texts, out: Int32s | None = None) -> Alignment:
        found: Alignment = backend.align(texts)
        return found


@dataclass(frozen=True)
class Apply:
    function: Callable[[Any], Any]

    def divide(self, backend: Backend, tasks: Sequence[Any]) -> tuple[Slicer, Joiner]:
        return TaskSlicer(tasks), Joiner()

    def run(self, backend: Backend, task: Any, out: Int32s | None = None) -> Any:
        return self.function(task)


TextOperation = Encode | Count | Align
Operation = TextOperation | Apply
