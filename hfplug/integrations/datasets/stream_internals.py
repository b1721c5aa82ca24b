"""A stream made from another, that is sharded, reshuffled and resumed like it.

`IterableDataset.map` cannot carry rows from one batch to the next, as it never tells of the end,
and `from_generator` has one shard and no epochs. So this leans on an undocumented class.
"""

import sys
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import cache
from types import FrameType
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets import Features, IterableDataset, Value
from datasets import iterable_dataset as iterables

from hfplug.integrations.datasets.batches import python_column

STATE_VERSION = 2
_BYTES_AS_LISTS = 1 << 20  # converted at a time
_STATE_LOADERS = ("_prepare_ex_iterable_for_iteration", "_iter_pytorch")


class DerivedIterable(iterables.ArrowExamplesIterable):  # type: ignore[misc]
    """Its state is a checkpoint, and the number of rows that it has given since then.

    A checkpoint is a string: `datasets` copies states often, and merges a loaded dict or list into
    the one that is there.
    """

    hides_features = False

    def __init__(self, source: IterableDataset, features: Features, settings: str) -> None:
        """A state loads only where `settings` are those that it was saved with."""
        super().__init__(None, {})
        self.source, self.row_features, self._settings = source, features, settings

    def tables(self, checkpoint: str | None) -> Iterator[tuple[pa.Table, str]]:
        """The tables from a checkpoint on, each with the checkpoint that follows it."""
        raise NotImplementedError

    @property
    def is_typed(self) -> bool:
        return not self.hides_features and _can_filter_typed_streams()

    @property
    def features(self) -> Features | None:
        return None if self.hides_features else self.row_features

    def __deepcopy__(self, memo: Any) -> Self:
        """`interleave_datasets` and `concatenate_datasets` make such a copy.

        Without features they read it in tables, which is what their stored states count.
        """
        other = self._with_source(deepcopy(self.source, memo))
        other.hides_features = True
        return other

    @property
    def num_shards(self) -> int:
        return int(self.source.num_shards)

    def _init_state_dict(self) -> dict[str, Any]:
        _fit_older_state()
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
            if not _can_filter_typed_streams():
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


def _fit_older_state() -> None:
    """Upgrade the state that `datasets` is about to load, before a later step refuses its keys.

    No step is told of the stream that holds it, so this finds that stream on the call stack.
    """
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name not in _STATE_LOADERS:
        frame = frame.f_back
    if frame is None:
        return
    stream, steps = frame.f_locals["self"], frame.f_locals["ex_iterable"]
    if "DerivedTables" in repr(state := stream._starting_state_dict):
        from hfplug.migrations.packed_streams import fit_to_steps

        fitted = fit_to_steps(state["examples_iterable"], steps)
        stream._starting_state_dict = state | {"examples_iterable": fitted}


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


def _has_step(stream: IterableDataset, *kinds: type) -> bool:
    steps = [stream._ex_iterable]
    for step in steps:
        steps += [step.ex_iterable] if hasattr(step, "ex_iterable") else []
        steps += getattr(step, "ex_iterables", [])
    return any(isinstance(step, kinds) for step in steps)
