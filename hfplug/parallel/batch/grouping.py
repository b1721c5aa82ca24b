"""Small batches that go to the workers as one, so that they share the cost of a hand-off."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hfplug.arrays.flat import Rows, RowTemplate, Texts, bounds_of
from hfplug.parallel.batch.pending import Pending


class BatchGroup:
    """It takes batches until it is sent. `encode` does a batch in the usual way, at once."""

    def __init__(self, row_template: RowTemplate, encode: Callable[[Texts], Rows]) -> None:
        self.row_template = row_template
        self.nbytes = 0
        self._encode = encode
        self._batches: list[Texts] = []
        # The first row of each batch that was sent, and the ids of all of them.
        self._sent: tuple[list[int], Pending[Rows]] | None = None

    @property
    def is_open(self) -> bool:
        return self._sent is None

    def add(self, texts: Texts) -> Pending[Rows]:
        self._batches.append(texts)
        self.nbytes += texts.nbytes
        return Pending(partial(self._rows_of, len(self._batches) - 1), texts.nbytes)

    def send(self, submit: Callable[[Texts], Pending[Rows]]) -> tuple[list[int], Pending[Rows]]:
        batches = self._batches[:]
        sent = self._sent = bounds_of(map(len, batches)).tolist(), submit(_joined(batches))
        return sent

    def _rows_of(self, number: int) -> Rows:
        first_rows, rows = self._sent or self.send(lambda texts: Pending.of(self._encode(texts)))
        if number + 1 >= len(first_rows):  # another thread sent the group while this was added
            return self._encode(self._batches[number])
        joined = rows.result()
        bounds = joined.bounds[first_rows[number] : first_rows[number + 1] + 1]
        start, end = bounds.item(0), bounds.item(-1)
        return Rows(joined.ids[start:end], bounds - start)


def _joined(batches: list[Texts]) -> Texts:
    if len(batches) == 1:
        return batches[0]
    data = np.concatenate([texts.data[texts.bounds[0] : texts.bounds[-1]] for texts in batches])
    lengths = np.concatenate([texts.bounds[1:] - texts.bounds[:-1] for texts in batches])
    return Texts(data, bounds_of(lengths))
