"""A dataset that puts TRL's loops off, and then does them in one pass over Arrow batches."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice
from typing import Any

import datasets
import pyarrow as pa
from datasets import Dataset, DatasetInfo

from hfplug.errors import UnsupportedError
from hfplug.integrations.trl import steps
from hfplug.integrations.trl.batch import Batch, Columns, Encoder
from hfplug.parallel.batch.pending import Pending
from hfplug.version import ENGINE_VERSION

_FIRST_ROWS = 3
_BATCH_ROWS = 1000  # as in `Dataset.map`
_KNOWN_OPTIONS = {"fn_kwargs", "remove_columns", "desc", "num_proc", "writer_batch_size"}
_KNOWN_OPTIONS |= {"batched", "batch_size"}


@dataclass
class Preparation:
    """One call of a trainer's method."""

    trainer: str
    config: Any  # such as an SFTConfig
    warn: Callable[[str], None]
    fingerprint_of: Callable[[Any], str]  # a Dataset


@dataclass
class _Loop:
    """A call of `map` or `filter` that TRL made, and our step that does the same."""

    method: str
    function: Any
    options: dict[str, Any]
    step: steps.Step | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    before: Any = None  # the first rows, as TRL's function gets them
    after: Any = None
    unusual: dict[str, Columns] = field(default_factory=dict)  # a row of each kind that was met
    compared: set[str] = field(default_factory=set)  # those kinds that were checked

    def by_trl(self, dataset: Any, **changes: Any) -> Any:
        return getattr(dataset, self.method)(self.function, **self.options | changes)

    def by_hfplug(self, columns: Columns, job: Preparation) -> Pending[Columns]:
        assert self.step
        batch = Batch(columns, self.before, self.function, self.options, job.config, self.unusual)
        changed = self.step(batch, **self.arguments)
        pending = changed if isinstance(changed, Pending) else Pending.of(changed)
        return pending.then(lambda new: self._like_trls(columns | new))

    def _like_trls(self, columns: Columns) -> Columns:
        """Messages take their type at once, since a template may show the order of their keys."""
        return {
            name: _cast(columns[name], to) if _field_names(to) else columns[name]
            for name, to in zip(self.after.column_names, self.after.data.schema.types, strict=True)
        }

    def compare(self, rows: Any, job: Preparation) -> None:
        with _no_progress_bars():
            theirs = self.by_trl(rows, num_proc=None, new_fingerprint="sample")
        if self.after is None:
            self.after = rows if self.method == "filter" else theirs
        ours = _dataset_like(self.after, self.by_hfplug(_columns(rows.data.table), job).result())
        if list(ours) != list(theirs) and repr(list(ours)) != repr(list(theirs)):  # as with a NaN
            raise UnsupportedError("other rows than TRL's")

    def compare_unusual(self, job: Preparation) -> None:
        if kinds := sorted(self.unusual.keys() - self.compared):
            self.compared.update(kinds)
            rows = pa.concat_tables(_table(self.unusual[k], self.before) for k in kinds)
            self.compare(_dataset_like(self.before, _columns(rows)), job)


class DeferredDataset:
    """It answers from a few rows what they can tell. Anything else first does the loops."""

    def __init__(self, whole: Any, job: Preparation, loops: tuple[_Loop, ...] = ()) -> None:
        self._whole, self._job, self._loops = whole, job, loops

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Dataset  # type: ignore[no-any-return]

    @property
    def column_names(self) -> Any:
        return (self._loops[-1].after if self._loops else self._whole).column_names

    def __iter__(self) -> Iterator[Any]:
        knows_first = bool(self._loops) and all(loop.method == "map" for loop in self._loops)
        if knows_first:
            yield self._loops[-1].after[0]
        yield from islice(self.finish(), int(knows_first), None)

    def __len__(self) -> int:
        return len(self.finish())

    def __getitem__(self, key: Any) -> Any:
        found = self.finish()[key]
        return found[:] if isinstance(key, str) else found  # a lazy column is slow to sum

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.finish(), name)
        return (lambda *a, **k: self._deferring(found(*a, **k))) if callable(found) else found

    def map(self, function: Any, **options: Any) -> Any:
        return self._add(_Loop("map", function, options))

    def filter(self, function: Any, **options: Any) -> Any:
        return self._add(_Loop("filter", function, options))

    def finish(self) -> Any:
        """The real dataset, with all the loops done."""
        if self._loops:
            try:
                self._whole = self._in_one_pass()
            except Exception as error:  # if the data is at fault, TRL now says so in its own words
                self._whole = self._by_trl(self._whole, self._loops, error)
            self._loops = ()
        return self._whole

    def _deferring(self, result: Any) -> Any:
        return DeferredDataset(result, self._job) if isinstance(result, Dataset) else result

    def _add(self, loop: _Loop) -> Any:
        if loop.options.get("batched"):  # its result depends on where each batch starts
            self.finish()
        if self._whole.format["type"] != "arrow" and len(self._whole):
            loop.before = self._first()
        if loop.before is None or steps.stays_with_trl(loop.function, loop.before):
            return self._deferring(loop.by_trl(self.finish()))
        try:
            self._check(loop)
        except Exception as error:
            return self._by_trl(self.finish(), (loop,), error)
        return DeferredDataset(self._whole, self._job, (*self._loops, loop))

    def _first(self) -> Any:
        if self._loops:
            return self._loops[-1].after
        return _dataset_like(self._whole, _columns(self._whole.with_format("arrow")[:_FIRST_ROWS]))

    def _check(self, loop: _Loop) -> None:
        form = self._whole.format
        # TRL 0.24 sets a transform of its own, which removes nulls.
        transform = form["format_kwargs"].get("transform")
        is_trls = getattr(transform, "__module__", "").startswith("trl.")
        if (form["type"] and not is_trls) or form["columns"] != self._whole.column_names:
            raise UnsupportedError("a dataset with a format")
        if unknown := loop.options.keys() - _KNOWN_OPTIONS:
            raise UnsupportedError(f"the option {min(unknown)}")
        loop.step = steps.counterpart(self._job.trainer, loop.function)
        loop.arguments = {
            name: Encoder(value) if name in ("processing_class", "tokenizer") else value
            for name, value in loop.options.get("fn_kwargs", {}).items()
        }
        loop.compare(loop.before, self._job)

    def _by_trl(self, dataset: Any, loops: tuple[_Loop, ...], error: Exception) -> Any:
        for loop in loops:
            dataset = loop.by_trl(dataset)
        cause = error if isinstance(error, UnsupportedError) else repr(error)
        names = ", ".join(getattr(loop.function, "__name__", "step") for loop in loops)
        self._job.warn(f"{cause}, in {self._job.trainer}'s {names}")
        return dataset

    def _in_one_pass(self) -> Any:
        first, after = self._loops[0].options, self._loops[-1].after
        source = self._whole.with_format("arrow")
        # With `num_proc`, TRL's batches start anew in each process's share of the rows.
        count = min(first.get("num_proc") or 1, len(source)) if first.get("batched") else 1
        shares = [source.shard(count, at) for at in range(count)] if count > 1 else [source]
        size = first.get("batch_size", _BATCH_ROWS)
        done = [self._map(share, size * max(_BATCH_ROWS // size, 1)) for share in shares]
        return _formatted_like(after, datasets.concatenate_datasets(done) if count > 1 else done[0])

    def _map(self, source: Any, batch_size: int) -> Any:
        after = self._loops[-1].after
        started: list[Pending[Columns]] = []

        def prepare(table: Any, indices: list[int]) -> Any:
            """It returns the batch before this one, so that the workers never wait."""
            started.append(_through(self._loops, _columns(table), self._job))
            count = len(started) - (indices[-1] + 1 < len(source))
            tables = [_table(started.pop(0).result(), after) for _ in range(count)]
            for loop in self._loops:
                loop.compare_unusual(self._job)
            return pa.concat_tables(tables or [after.data.schema.empty_table()])

        name = self._fingerprint(source)
        with _one_rank_at_a_time(source, name, self._job.config):
            return source.map(
                prepare,
                batched=True,
                with_indices=True,
                batch_size=batch_size,
                features=after.features,
                new_fingerprint=name,
                desc="Preparing the dataset with hfplug",
            )

    def _fingerprint(self, source: Any) -> str:
        """TRL's functions are not hashed, since they may hold the trainer and its model."""
        described = [
            (loop.function.__qualname__, loop.arguments, loop.options.get("batch_size"))
            for loop in self._loops
        ]
        setting = (ENGINE_VERSION, import_module("trl").__version__, self._job.config.max_length)
        columns = self._loops[-1].after.column_names
        shown = [self._job.fingerprint_of(source), columns, setting, described]
        return hashlib.sha256(json.dumps(shown, default=repr).encode()).hexdigest()[:16]


def finished(dataset: Any) -> Any:
    return dataset.finish() if type(dataset) is DeferredDataset else dataset


def _through(loops: tuple[_Loop, ...], columns: Columns, job: Preparation) -> Pending[Columns]:
    """It does the steps up to the first that workers help with. The rest wait for the result."""
    if not loops:
        return Pending.of(columns)
    pending = loops[0].by_hfplug(columns, job)
    if pending.done:
        return _through(loops[1:], pending.result(), job)
    return pending.then(lambda done: _through(loops[1:], done, job).result())


def _columns(table: Any) -> Columns:
    whole = table.combine_chunks()
    return {name: whole[name].chunk(0) for name in whole.column_names}


def _table(columns: Columns, model: Any) -> Any:
    schema = model.data.schema
    return pa.table([_cast(columns[each.name], each.type) for each in schema], schema=schema)


def _cast(column: Any, to: Any) -> Any:
    if column.type == to:
        return column
    if not (names := _field_names(column.type)):
        return column.cast(to)
    if names - _field_names(to):  # they would be dropped in silence
        raise UnsupportedError("messages with fields that the first rows lack")
    try:
        return column.cast(to)
    except pa.ArrowTypeError:  # older releases of pyarrow cannot reorder fields
        return pa.array(column.to_pylist(), to)


def _field_names(kind: Any) -> set[str]:
    fields = [kind.field(at) for at in range(kind.num_fields)]
    own = {each.name for each in fields if pa.types.is_struct(kind)}
    return own.union(*(_field_names(each.type) for each in fields))


def _dataset_like(model: Any, columns: Columns) -> Any:
    info = DatasetInfo(features=model.info.features)  # `model.features` makes a deep copy
    return _formatted_like(model, Dataset(_table(columns, model), info, fingerprint="rows"))


def _formatted_like(model: Any, dataset: Any) -> Any:
    dataset.set_format(model.format["type"], **model.format["format_kwargs"])
    return dataset


def _one_rank_at_a_time(source: Any, name: str, config: Any) -> AbstractContextManager[Any]:
    """The first rank writes the cache file, and the others load it."""
    if not source.cache_files or config.world_size == 1 or not datasets.is_caching_enabled():
        return nullcontext()
    from filelock import FileLock

    folder = os.path.dirname(source.cache_files[0]["filename"])
    return FileLock(os.path.join(folder, f"cache-{name}.lock"))


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    if is_shown := datasets.is_progress_bar_enabled():
        datasets.disable_progress_bars()
    try:
        yield
    finally:
        if is_shown:
            datasets.enable_progress_bars()
