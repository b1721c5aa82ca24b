"""`count_fn`: the number of tokens in each document."""

from typing import Any

from hfplug.arrays.arrow import flat_array
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Batch
from hfplug.integrations.datasets.lazy_columns import Columns
from hfplug.integrations.datasets.map_function import MapFunction
from hfplug.verification.spot_checks import spot_check_counts


def count_fn(
    tok: Any,
    column: str = "text",
    *,
    add_special_tokens: bool = True,
    output_column: str = "n_tokens",
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map` that adds the int64 column "n_tokens". No id is stored.

    `nulls="empty"` treats null rows as empty text. `verify=0.01` compares that share of the
    documents with `tokenizers`.
    """
    return _Count(tok, column, nulls, verify, add_special_tokens, output_column)


class _Count(MapFunction):
    __name__ = "count_fn"

    def __init__(
        self,
        tok: Any,
        column: str,
        nulls: Nulls,
        verify: float,
        add_special_tokens: bool,
        output_column: str,
    ) -> None:
        super().__init__(tok, column, nulls, verify)
        self.add_special_tokens = bool(add_special_tokens)
        self.output_column = output_column

    def columns(self, batch: Batch) -> Columns:
        texts = self.texts(batch, self.column)
        counts = self.tokenizer.count_batch(texts, self.add_special_tokens)
        if self.verify:
            spot_check_counts(self.core, texts, self.add_special_tokens, counts, self.verify)
        return {self.output_column: flat_array(counts)}
