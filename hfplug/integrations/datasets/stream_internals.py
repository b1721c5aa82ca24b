"""A stream made from another, that is sharded, reshuffled and resumed like it.

`IterableDataset.map` cannot carry rows from one batch to the next, as it never tells of the end,
and `from_generator` has one shard and no epochs. So this leans on an undocumented class.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from functools import cache, partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets import Features, IterableDataset, Value
from datasets import iterable_dataset as iterables

from hfplug.integrations.datasets.batches import python_column

STATE_VERSION = 2
_BYTES_AS_LISTS = 1 << 20  # converted at a time


class DerivedIterable(iterables.ArrowExamplesIterable):  # type: ignore[misc]
    """Its state is a checkpoint, and the number of rows that it has given since then.

    A checkpoint is a string: `datasets` copies states often, and merges a loaded dict or list into
    the one that is there.
    """

    def __init__(self, source: IterableDataset, features: Features, settings: str) -> None:
        """A state loads only where `settings` are those that it was saved with."""
        super().__init__(None, {})
        self.source, self._features, self._settings = source, features, settings

    def tables(self, checkpoint: str | None) -> Iterator[tuple[pa.Table, str]]:
        """The tables from a checkpoint on, each with the checkpoint that follows it."""
        raise NotImplementedError

    @property
    def is_typed(self) -> bool:
        return _can_filter_typed_streams()

    @property
    def features(self) -> Features:
        return self._features

    @property
    def num_shards(self) -> int:
        return int(self.source.num_shards)

    def _init_state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = super()._init_state_dict()
        state.update(version=STATE_VERSION, settings=self._settings, checkpoint=None)
        return state

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        state = self._state_dict or self._init_state_dict()
        for key, (table, following) in enumerate(self._unread_tables(state)):
            step = max(1, len(table) * _BYTES_AS_LISTS // max(table.nbytes, 1))
            for batch in table.to_batches(step):
                for values in zip(*map(python_column, batch.columns), strict=True):
                    state["shard_example_idx"] += 1
                    yield key, dict(zip(batch.schema.names, values, strict=True))
            state.update(following)

    def _iter_arrow(self) -> Iterator[tuple[int, pa.Table]]:
        state = self._state_dict or self._init_state_dict()
        for key, (table, following) in enumerate(self._unread_tables(state)):
            if not self.is_typed:
                # A later map or filter then takes rows from tables, and saves no place in one.
                for row in range(len(table) - 1):
                    state["shard_example_idx"] += 1
                    yield key, table.slice(row, 1)
                table = table.slice(max(len(table) - 1, 0))
            state.update(following)
            yield key, table

    def _unread_tables(self, state: dict[str, Any]) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
        """What is left of each table, and the changes to the state once it has been given."""
        self._check(state)
        if state["shard_idx"]:  # it had ended
            return
        given = state["shard_example_idx"]
        for table, checkpoint in self.tables(state["checkpoint"]):
            rest, given = table.slice(min(given, len(table))), max(given - len(table), 0)
            yield rest, {"checkpoint": checkpoint, "shard_example_idx": given}
        state.update(shard_idx=1, shard_example_idx=0, checkpoint=None)

    def _check(self, state: dict[str, Any]) -> None:
        if state["type"] != type(self).__name__:
            from hfplug.migrations.packed_streams import upgrade_state

            upgrade_state(state)
        if state["version"] > STATE_VERSION:
            raise ValueError(
                f"This state has version {state['version']}, and needs a newer hfplug."
            )
        if state["settings"] != self._settings:
            raise ValueError(
                f"This state was saved with {state['settings']}, and the stream has "
                f"{self._settings}. Resume with the same, or start without the state."
            )

    def _with_source(self, source: IterableDataset) -> Self:
        other = copy(self)
        other.source, other._state_dict = source, None
        return other

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> Self:
        source, node = self.source, self.source._distributed
        if getattr(node, "strategy", None) == "shards":
            # Nodes may differ in their numbers of shards, so a node's are chosen before a worker's.
            source = source.shard(node.world_size, node.rank, contiguous=False)
            source._distributed = None
        share = source.shard(min(num_shards, self.num_shards), index, contiguous)
        share.set_epoch(self.source.epoch)
        return self._with_source(share)

    def shuffle_data_sources(self, generator: np.random.Generator) -> Self:
        if _has_step(self.source, iterables.SkipExamplesIterable, iterables.TakeExamplesIterable):
            # In another order, other rows would be held out.
            if refusal := getattr(iterables, "DataSourcesShufflingDisallowed", None):
                raise refusal
            return self._with_source(self.source)
        source = self.source.with_format(None)  # a copy, with an epoch of its own
        source.set_epoch(int(deepcopy(generator).integers(1, 2**31)))
        return self._with_source(source)

    def reshard_data_sources(self) -> Self:
        return self._with_source(self.source.reshard())


@cache
def _can_filter_typed_streams() -> bool:
    """In `datasets` 3, `filter` fails on a stream that says that its rows have their types."""
    stream = IterableDataset(iterables.ExamplesIterable(None, {}))
    try:
        stream.map(features=Features(id=Value("int64"))).filter(bool)
    except TypeError:
        return False
    return True


def gives_arrow(stream: IterableDataset) -> bool:
    return bool(stream._ex_iterable.iter_arrow)


def has_shuffle_buffer(stream: IterableDataset) -> bool:
    return _has_step(stream, iterables.BufferShuffledExamplesIterable)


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


def _resumable_copy(step: Any) -> Any:
    """The same rows, from steps whose states count the rows that they have given."""
    step = copy(step)
    if hasattr(step, "ex_iterables"):
        step.ex_iterables = list(map(_resumable_copy, step.ex_iterables))
    if not hasattr(step, "ex_iterable"):
        return step
    source = step.ex_iterable = _resumable_copy(step.ex_iterable)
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


def _has_step(stream: IterableDataset, *kinds: type) -> bool:
    steps = [stream._ex_iterable]
    for step in steps:
        steps += [step.ex_iterable] if hasattr(step, "ex_iterable") else []
        steps += getattr(step, "ex_iterables", [])
    return any(isinstance(step, kinds) for step in steps)
