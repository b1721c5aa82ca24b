"""What the map functions share: reading texts, spot checks, pickles and fingerprints."""

import inspect
import json
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, ParamSpec

from hfplug.arrays.flat import Int64s, Rows, RowTemplate, Texts
from hfplug.core import Core
from hfplug.inputs import Nulls, as_texts
from hfplug.inputs.checks import check_nulls_option
from hfplug.integrations.datasets.batches import (
    Columns,
    MapBatch,
    is_lazy_frame,
    is_one_value,
    map_lazy_frame,
)
from hfplug.integrations.datasets_internals import hash_as
from hfplug.parallel.batch.pending import Pending
from hfplug.pickling import reduced
from hfplug.postprocess.sequences import Sequences
from hfplug.tokenizer import Tokenizer, core_of, tokenizer_of
from hfplug.verification.spot_checks import spot_check_rows
from hfplug.version import ENGINE_VERSION

Arguments = ParamSpec("Arguments")


class MapFunction:
    """A function from a batch to new columns. Its cores and `arguments` decide its output."""

    __name__: str  # of the public function that made it
    arguments: dict[str, Any]  # those of that function, but for the tokenizer
    keeps_rows = True  # whether row i of the output belongs to row i of the input
    target_core: Core | None = None  # for labels, if a translation model encodes them otherwise

    def __init_subclass__(cls) -> None:
        hash_as(cls, _describe)

    def __init__(self, core: Core, column: str, nulls: Nulls, verify: float) -> None:
        if not isinstance(column, str):
            raise TypeError(f"column must be the name of one column, not {column!r}.")
        if not 0 <= verify <= 1:
            raise ValueError(f"verify is a share of the documents, from 0 to 1, not {verify!r}.")
        check_nulls_option(nulls)
        self.core = core
        self.column = column
        self.nulls = nulls
        self.verify = float(verify)

    def __call__(self, given: Any, *others: Any) -> Any:
        if others:
            raise TypeError(
                f"{self.__name__} takes the batch alone, and finds its columns by name. Map it "
                "without with_indices, with_rank or several input_columns."
            )
        if is_lazy_frame(given):
            return map_lazy_frame(self, given)
        batch = MapBatch(given, self.column, self.is_row)
        return batch.with_columns(self.columns(batch), keep_inputs=self.keeps_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        target = self.target_core and tokenizer_of(self.target_core)
        return reduced(
            restore_function, self.__name__, tokenizer_of(self.core), self.arguments, target
        )

    def columns(self, batch: MapBatch) -> Columns:
        raise NotImplementedError

    def is_row(self, value: Any) -> bool:
        """Whether `value`, found under the name of the column, is one row's."""
        return is_one_value(value)

    def texts(self, batch: MapBatch, column: str) -> Texts:
        return as_texts(batch.column(column), self.nulls, f"this batch of column {column!r}")

    def sequences(self, texts: Texts, word_bounds: Int64s | None = None) -> Sequences:
        return Sequences(texts, word_bounds, self._spot_check if self.verify else None)

    def encode(self, texts: Texts, row_template: RowTemplate) -> Rows:
        return self.sequences(texts).encode(self.core, row_template)

    def submit(self, batch: MapBatch, texts: Texts, row_template: RowTemplate) -> Pending[Rows]:
        """As `encode`, but in `Dataset.map` workers may finish it after the function returns."""
        if self.verify or not batch.takes_pending_columns:
            return Pending.of(self.encode(texts, row_template))
        return self.core.scheduler.submit_encode(texts, row_template)

    def _spot_check(self, core: Core, texts: Texts, row_template: RowTemplate, rows: Rows) -> None:
        spot_check_rows(core, texts, row_template, rows, self.verify)


def map_function(factory: Callable[Arguments, MapFunction]) -> Callable[Arguments, MapFunction]:
    """Mark a public function that makes a `MapFunction`, and record what it was called with."""

    @wraps(factory)
    def make(*args: Arguments.args, **kwargs: Arguments.kwargs) -> MapFunction:
        function = factory(*args, **kwargs)
        call = inspect.signature(factory).bind(*args, **kwargs)
        call.apply_defaults()
        function.__name__ = factory.__name__
        recorded: dict[str, Any] = {}
        for name, value in list(call.arguments.items())[1:]:
            gathers = call.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            recorded |= value if gathers else {name: value}
        # A factory may have put plain data in place of an argument.
        function.arguments = recorded | getattr(function, "arguments", {})
        return function

    return make


def restore_function(
    name: str, tok: Tokenizer, arguments: dict[str, Any], target: Tokenizer | None
) -> MapFunction:
    with warnings.catch_warnings(action="ignore"):  # whoever made the function has had them
        function: MapFunction = getattr(import_module("hfplug"), name)(tok, **arguments)
    function.target_core = core_of(target) if target else None
    return function


def _describe(function: MapFunction) -> tuple[str, str, dict[str, Any]]:
    """What decides the output. Unlike the pickle, it leaves out `workers`."""
    cores = [(c.source.digest, c.config) for c in (function.core, function.target_core) if c]
    described = json.dumps([ENGINE_VERSION, function.__name__, cores], sort_keys=True)
    # `datasets` ignores the order of a dict's keys, which a chat template may show.
    order = json.dumps(function.arguments, skipkeys=True, default=lambda other: None)
    return described, order, function.arguments
