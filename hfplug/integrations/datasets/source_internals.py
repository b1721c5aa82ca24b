"""Read a stream so that a resume gives exactly the rows that would have followed.

Some steps of `datasets` lose or repeat rows on a resume. They are replaced in a copy of the stream.
"""

import json
from collections import Counter
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import cache, partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets import IterableDataset
from datasets import iterable_dataset as iterables

_ROWS_BETWEEN_MARKS = 250  # or more: each costs a copy of the source's state
_STRETCH = "__hfplug_stretch__"


def as_json(state: Any) -> str:
    """A random generator's state may hold numpy's numbers and arrays."""
    return json.dumps(state, default=lambda value: value.tolist())


class SourceReader:
    """Reads a stream in batches, from a state of its own.

    Streams made from one another share their states, so reading one spoils that of the other.
    """

    def __init__(self, stream: IterableDataset, in_arrow: bool, rows: int, state: Any) -> None:
        source = stream.with_format("arrow" if in_arrow else None)
        source.set_epoch(stream.epoch)
        self._steps = _resumable_copy(source._prepare_ex_iterable_for_iteration(batch_size=rows))
        self._steps._init_state_dict()
        if state:
            self._steps.load_state_dict(state)
        self._in_arrow, self._rows = in_arrow, rows

    def state(self) -> Any:
        return self._steps.state_dict()

    def __iter__(self) -> Iterator[Any]:
        """Tables if it is `in_arrow`, and else dicts of lists."""
        steps = self._steps
        if self._in_arrow:
            read = steps.iter_arrow or partial(iterables._convert_to_arrow, steps, self._rows)
            yield from (table for _, table in read())
            return
        examples = (example for _, example in steps)
        while batch := list(islice(examples, self._rows)):
            yield iterables._examples_to_batch(batch)


class _ExactBatches(iterables.RebatchedArrowExamplesIterable):  # type: ignore[misc]
    """The base class miscounts after a resume in `datasets` 3, and its state lags by a table."""

    def _init_state_dict(self) -> dict[str, Any]:
        self._state_dict: dict[str, Any] = {"before_table": None, "rows_given": 0}
        self._state_dict["source"] = self.ex_iterable._init_state_dict()  # for reading by rows
        return self._state_dict

    def _iter_arrow(self) -> Iterator[tuple[int, pa.Table]]:
        state, source = self._state_dict, self.ex_iterable
        if state["before_table"]:
            source.load_state_dict(state["before_table"])
        before, skipped = source.state_dict(), state["rows_given"]
        parts: list[pa.Table] = []
        size = 0
        for _, table in source.iter_arrow():
            at, skipped = min(skipped, len(table)), max(skipped - len(table), 0)
            while at < len(table):
                parts.append(table.slice(at, self.batch_size - size))
                at, size = at + len(parts[-1]), size + len(parts[-1])
                if size == self.batch_size:
                    ended = at == len(table)
                    state["before_table"] = source.state_dict() if ended else before
                    state["rows_given"] = 0 if ended else at
                    yield 0, pa.concat_tables(parts)
                    parts, size = [], 0
            before = source.state_dict()
        state.update(before_table=before, rows_given=0)
        if parts and not self.drop_last_batch:
            yield 0, pa.concat_tables(parts)

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> Any:
        return _resumable_copy(super().shard_data_sources(*args, **kwargs))


class _ExactShuffle(iterables.BufferShuffledExamplesIterable):  # type: ignore[misc]
    """Gives the order of the base class, whose state lacks the rows in its buffer.

    That order depends only on the random generator and on the number of rows. So the state names a
    mark in the source, all of whose earlier rows have been given. A resume shuffles again from
    there, with blanks for those rows, and leaves out what it has given.
    """

    load_state_dict = iterables._BaseExamplesIterable.load_state_dict  # without the warning

    def _init_state_dict(self) -> dict[str, Any]:
        self.ex_iterable._init_state_dict()
        self._state_dict: dict[str, Any] = {"mark": None, "rows_given": 0}
        return self._state_dict

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> Any:
        return _resumable_copy(super().shard_data_sources(*args, **kwargs))

    def __iter__(self) -> Iterator[Any]:
        run = _ShuffleRun(self)
        rows = chain(((size, None) for size in run.blanks), ((1, row) for row in self.ex_iterable))
        for stretch, row in run.shuffle(run.stretches(rows)):
            if run.gives([stretch]):
                yield row

    def _iter_arrow(self) -> Iterator[tuple[int, pa.Table]]:
        run = _ShuffleRun(self)
        tables = (table for _, table in self.ex_iterable.iter_arrow())
        if (first := next(tables, None)) is None:
            return
        blanks = map(cache(lambda size: first.take(pa.nulls(size, pa.int64()))), run.blanks)
        sized = ((len(table), table) for table in chain(blanks, [first], tables))
        marked = (
            (0, table.append_column(_STRETCH, pa.array(np.full(len(table), stretch))))
            for stretch, table in run.stretches(sized)
        )
        for key, table in run.shuffle(SimpleNamespace(iter_arrow=lambda: marked)).iter_arrow():
            if run.gives(table[_STRETCH].to_numpy().tolist()):
                yield key, table.drop_columns(_STRETCH)


class _WatchedGenerator:
    """A random generator that notes the state from which it draws."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = deepcopy(generator)
        self.drew_from: Any = None

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # the shuffle draws from a copy of what it is given

    def __getattr__(self, method: str) -> Any:
        self.drew_from = self.drew_from or self.generator.bit_generator.state
        return getattr(self.generator, method)


class _ShuffleRun:
    """Counts the rows in the buffer by their stretch: the part of the source between two marks."""

    def __init__(self, step: _ExactShuffle) -> None:
        self._step, self._state = step, step._state_dict
        self._random = _WatchedGenerator(step.generator)
        self._marks: dict[int, str] = {}  # by the stretch that each ends
        self._in_buffer: Counter[int] = Counter()
        self._given = 0
        self.blanks: list[int] = []  # the sizes of the tables that fill the buffer again
        if self._state["mark"]:
            mark = json.loads(self._state["mark"])
            step.ex_iterable.load_state_dict(mark["source"])
            self._random.generator.bit_generator.state = mark["random"]
            self._given, self.blanks = mark["given"], [1] * mark["held"] + [mark["added"]]

    def shuffle(self, source: Any) -> Any:
        size = self._step.buffer_size
        return iterables.BufferShuffledExamplesIterable(source, size, self._random)

    def stretches(self, sized: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """Each row or table with its stretch, in place of its size."""
        stretch, read = 0, self._given
        next_mark = read + sum(self.blanks) + _ROWS_BETWEEN_MARKS
        for size, item in sized:
            given, self._random.drew_from = self._given, None
            self._in_buffer[stretch] += size
            yield stretch, item
            # The shuffle may draw numbers ahead, so it can start again only where it draws.
            if read + size >= next_mark and (random := self._random.drew_from):
                mark = {"random": random, "given": given, "held": read - given, "added": size}
                mark["source"] = self._step.ex_iterable.state_dict()
                self._marks[stretch] = as_json(mark)
                stretch, next_mark = stretch + 1, read + size + _ROWS_BETWEEN_MARKS
            read += size

    def gives(self, stretches: list[int]) -> bool:
        """Count rows that leave the buffer. False if an earlier run has given them."""
        self._given += len(stretches)
        self._in_buffer.subtract(stretches)
        if self._given <= self._state["rows_given"]:
            return False
        self._state["rows_given"] = self._given
        while self._marks and not self._in_buffer[oldest := next(iter(self._marks))]:
            self._state["mark"] = self._marks.pop(oldest)
            del self._in_buffer[oldest]
        return True


def _resumable_copy(step: Any) -> Any:
    """The same rows, from steps whose states count the rows that they have given."""
    step = copy(step)
    if hasattr(step, "ex_iterables"):
        step.ex_iterables = list(map(_resumable_copy, step.ex_iterables))
    if not hasattr(step, "ex_iterable"):
        return step
    source = step.ex_iterable = _resumable_copy(step.ex_iterable)
    if isinstance(step, iterables.BufferShuffledExamplesIterable):
        return _ExactShuffle(source, step.buffer_size, step.generator)
    size = getattr(step, "batch_size", None) if getattr(step, "batched", True) else 1
    if not size or size < 0:
        return step
    if isinstance(step, iterables.RebatchedArrowExamplesIterable) and source.iter_arrow:
        return _ExactBatches(source, size, step.drop_last_batch)
    if isinstance(source, iterables.FormattedExamplesIterable) and not step.iter_arrow:
        # In `datasets` 3, a map takes rows from whole tables, and a resume loses a table's rest.
        tables = source.ex_iterable
        if tables.iter_arrow and not isinstance(tables, iterables.RebatchedArrowExamplesIterable):
            source.ex_iterable = _ExactBatches(tables, size)
    return step
