"""`count_fn`: the number of tokens in each document."""

from typing import Any

from hfplug.arrays.arrow import flat_array
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.tokenizer import core_of
from hfplug.verification.spot_checks import spot_check_counts


@map_function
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
    return _Count(core_of(tok), column, nulls, verify)


class _Count(MapFunction):
    def columns(self, batch: MapBatch) -> Columns:
        texts, special = self.texts(batch, self.column), bool(self.arguments["add_special_tokens"])
        if special:
            self.core.warn_of_second_start(texts)
        counts = self.core.count(texts, self.core.row_template(special))
        if self.verify:
            spot_check_counts(self.core, texts, special, counts, self.verify)
        return {self.arguments["output_column"]: flat_array(counts)}
