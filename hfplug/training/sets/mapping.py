"""Set BPE in `Dataset.map`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hfplug.training.sets.records import as_array


@dataclass(frozen=True)
class SetEncodeFn:
    """Adds the tokens of a column of codes to a batch or a row, in any format."""

    encode: Any
    column: str
    output_column: str

    __name__ = "set_bpe_fn"

    def __call__(self, given: Any) -> Any:
        from hfplug.integrations.datasets.batches import MapBatch

        batch = MapBatch(given, self.column)
        codes = as_array(batch.column(self.column), f"column {self.column!r}")
        if codes.ndim == 1 and len(codes):  # in a plain mapping, one record looks like a batch
            batch.is_row, codes = True, codes[np.newaxis]
        return batch.with_columns({self.output_column: self.encode(codes)})
