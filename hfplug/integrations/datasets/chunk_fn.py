"""`chunk_fn`: documents into chunks for embedding and retrieval."""

from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import flat_array, list_array
from hfplug.arrays.flat import Int64s, Texts
from hfplug.chunking.chunker import Chunker
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch, is_lazy_frame, map_lazy_frame
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.tokenizer import core_of
from hfplug.verification.spot_checks import spot_check_counts


@map_function
def chunk_fn(
    tok: Any,
    column: str = "text",
    max_tokens: int = 512,
    overlap: int = 0,
    *,
    add_special_tokens: bool = True,
    return_input_ids: bool = False,
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map(batched=True)` that gives a row for each chunk of a document.

    `column` then holds the chunk's text, "start" and "end" its place in characters, and "n_tokens"
    the number of ids that it has when encoded by itself: at most `max_tokens`, special tokens
    included. The document's other columns are repeated, but for those in `remove_columns`.
    `return_input_ids` adds "input_ids".

    A chunk ends at the best boundary near the limit: paragraph, sentence, line, word or character.
    It repeats up to `overlap` tokens of the one before. `nulls` and `verify` are as in `count_fn`.
    """
    function = _Chunks(core_of(tok), column, nulls, verify)
    special_tokens = function.core.row_template(add_special_tokens).special_tokens
    function.chunker = Chunker(function.core, max_tokens, overlap, special_tokens)
    function.add_special_tokens = add_special_tokens
    function.return_input_ids = return_input_ids
    return function


class _Chunks(MapFunction):
    chunker: Chunker
    add_special_tokens: bool
    return_input_ids: bool

    def __call__(self, given: Any, *others: Any) -> Any:
        if is_lazy_frame(given):
            return map_lazy_frame(self, given)
        batch = MapBatch(given, self.column)
        if others or batch.is_row or batch.names is None:
            raise ValueError(
                "chunk_fn makes several rows of one, and repeats its other columns. Map it with "
                "batched=True, and without input_columns, with_indices or with_rank."
            )
        if taken := [name for name in ("start", "end", "n_tokens") if name in batch.kept_names]:
            raise ValueError(
                f"chunk_fn would replace the columns {taken} with its own. Rename them, or pass "
                "them in remove_columns."
            )
        return batch.with_rows(*self._chunks(self.texts(batch, self.column)))

    def _chunks(self, texts: Texts) -> tuple[Int64s, Columns]:
        """Each chunk's document, and the new columns."""
        strings = texts.strings()
        found = self.chunker.chunks(texts, strings)
        documents = np.repeat(np.arange(len(found)), np.fromiter(map(len, found), np.int64))
        chunks = [chunk for own in found for chunk in own]
        starts, ends, counts = np.array(list(zip(*chunks, strict=True)), np.int64).reshape(3, -1)
        parts = [strings[d][s:e] for d, (s, e, _) in zip(documents.tolist(), chunks, strict=True)]
        row_template = self.core.row_template(self.add_special_tokens)
        counts += row_template.special_tokens
        columns = {
            self.column: pa.array(parts, pa.string()),
            "start": flat_array(starts),
            "end": flat_array(ends),
            "n_tokens": flat_array(counts),
        }
        if self.return_input_ids:
            rows = self.encode(Texts.from_strings(parts), row_template)
            columns["input_ids"] = list_array(rows.ids, rows.bounds)
        elif self.verify:
            own = Texts.from_strings(parts)
            spot_check_counts(self.core, own, self.add_special_tokens, counts, self.verify)
        return documents, columns
