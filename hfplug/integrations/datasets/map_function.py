"""What the map functions share: reading texts, spot checks, and a stable fingerprint."""

import json
from typing import Any

from datasets.utils._dill import pklregister

from hfplug.arrays.flat import Rows, RowTemplate, Texts
from hfplug.core import Core
from hfplug.inputs import Nulls, as_texts
from hfplug.inputs.checks import check_nulls_option
from hfplug.integrations.datasets.batches import Batch
from hfplug.integrations.datasets.lazy_columns import Columns
from hfplug.tokenizer import core_of, tokenizer_of
from hfplug.verification.spot_checks import spot_check_rows
from hfplug.version import ENGINE_VERSION


class MapFunction:
    """A picklable function from a batch to new columns.

    Its attributes are hashed into the fingerprint, so they must not change once it is built.
    """

    __name__: str  # shown in Ray's plans and progress bars
    keeps_rows = True  # whether row i of the output belongs to row i of the input

    def __init_subclass__(cls) -> None:
        pklregister(cls)(_save_for_fingerprint)

    def __init__(self, tok: Any, column: str, nulls: Nulls, verify: float) -> None:
        if not isinstance(column, str):
            raise TypeError(f"column must be the name of one column, not {column!r}.")
        if not 0 <= verify <= 1:
            raise ValueError(f"verify is a share of the documents, from 0 to 1, not {verify!r}.")
        check_nulls_option(nulls)
        self.tokenizer = tokenizer_of(core_of(tok))
        self.column = column
        self.nulls = nulls
        self.verify = float(verify)

    @property
    def core(self) -> Core:
        return core_of(self.tokenizer)

    def __call__(self, given: Any, *others: Any) -> Any:
        if others:
            raise TypeError(
                f"{self.__name__} takes the batch alone, and finds its columns by name. Map it "
                "without with_indices, with_rank or several input_columns."
            )
        batch = Batch(given, self.column)
        return batch.with_columns(self.columns(batch), keep_inputs=self.keeps_rows)

    def columns(self, batch: Batch) -> Columns:
        raise NotImplementedError

    def texts(self, batch: Batch, column: str) -> Texts:
        return as_texts(batch.column(column), self.nulls, f"this batch of column {column!r}")

    def encode(self, texts: Texts, row_template: RowTemplate) -> Rows:
        rows = self.core.encode(texts, row_template)
        if self.verify:
            spot_check_rows(self.core, texts, row_template, rows, self.verify)
        return rows


def _save_for_fingerprint(pickler: Any, function: MapFunction) -> None:
    """Give the hasher of `datasets` what decides the output. Workers get the ordinary pickle."""
    core = function.core
    described = [ENGINE_VERSION, core.source.digest, core.config]
    state = vars(function) | {"tokenizer": json.dumps(described, sort_keys=True)}
    pickler.save_reduce(tuple, ([function.__name__, state],), obj=function)
