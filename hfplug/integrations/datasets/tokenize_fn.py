"""`tokenize_fn`: the columns that a transformers tokenizer gives."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import list_array
from hfplug.core import Core
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Columns, MapBatch
from hfplug.integrations.datasets.length_options import resolve_lengths
from hfplug.integrations.datasets.map_function import MapFunction, map_function
from hfplug.integrations.datasets.words import read_words
from hfplug.integrations.transformers.translation import target_core_of
from hfplug.postprocess.arrow import encode_columns
from hfplug.postprocess.options import Options, choose_columns
from hfplug.postprocess.row_spec import row_spec_of
from hfplug.postprocess.sequences import Sequences
from hfplug.tokenizer import core_of


@map_function
def tokenize_fn(
    tok: Any,
    column: str = "text",
    *,
    text_pair: str | None = None,
    text_target: str | None = None,
    text_pair_target: str | None = None,
    add_special_tokens: bool = True,
    padding: bool | str = False,
    truncation: bool | str | None = None,
    max_length: int | None = None,
    max_target_length: int | None = None,
    stride: int = 0,
    is_split_into_words: bool = False,
    pad_to_multiple_of: int | None = None,
    padding_side: str | None = None,
    truncation_side: str | None = None,
    pad_token: str | None = None,
    return_tensors: str | None = None,
    return_token_type_ids: bool | None = None,
    return_attention_mask: bool | None = None,
    return_overflowing_tokens: bool = False,
    return_special_tokens_mask: bool = False,
    return_offsets_mapping: bool = False,
    return_length: bool = False,
    split_special_tokens: bool | None = None,
    nulls: Nulls = "error",
    verify: float = 0.0,
) -> MapFunction:
    """A function for `Dataset.map` that adds "input_ids" and the model's other inputs.

    The options are those of a transformers tokenizer, but `text_pair`, `text_target` and
    `text_pair_target` name columns. `truncation_side` and `pad_token` stand for the attributes of
    those names. A dataset stores tensors as it stores lists, so `return_tensors` changes nothing.

    `nulls="empty"` treats null rows as empty text. `verify=0.01` compares the ids of that share
    of the documents with `tokenizers`.
    """
    if return_tensors not in (None, "np", "pt"):
        raise ValueError(f'return_tensors must be "np", "pt" or None, not {return_tensors!r}.')
    if text_pair_target is not None and text_target is None:
        raise ValueError("text_pair_target is the pair of text_target, so name that column too.")
    core = core_of(tok).with_splitting(split_special_tokens)
    cut, pad = resolve_lengths(
        core,
        padding=padding,
        truncation=truncation,
        max_length=max_length,
        stride=stride,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side,
        truncation_side=truncation_side,
        pad_token=pad_token,
    )
    names = core.config.get("model_input_names", ["attention_mask"])
    columns = choose_columns(
        "token_type_ids" in names if return_token_type_ids is None else return_token_type_ids,
        "attention_mask" in names if return_attention_mask is None else return_attention_mask,
        return_special_tokens_mask,
        return_offsets_mapping,
        return_length,
        return_overflowing_tokens,
    )
    function = _Tokenize(core, column, nulls, verify)
    function.options = Options(bool(add_special_tokens), cut, pad, columns)
    function.target_options = _target_options(function.options, max_target_length)
    function.in_words = bool(is_split_into_words)
    function.keeps_rows = not return_overflowing_tokens
    function.input_names = _checked_names(core, function.options, column, text_pair)
    if text_target is not None:
        function.target_core = target_core_of(tok, core)
        core = function.target_core or core
        options = function.target_options
        function.target_names = _checked_names(core, options, text_target, text_pair_target)
    return function


class _Tokenize(MapFunction):
    options: Options
    target_options: Options
    in_words: bool
    input_names: tuple[str, ...]  # the column of texts, and that of their pairs if any
    target_names: tuple[str, ...] = ()

    def is_row(self, value: Any) -> bool:
        if self.in_words and isinstance(value, list):
            return all(isinstance(word, str) for word in value)
        return super().is_row(value)

    def columns(self, batch: MapBatch) -> Columns:
        if batch.is_row and not self.keeps_rows:
            raise ValueError("Overflow adds rows, so map this function with batched=True.")
        inputs = self._inputs(batch, self.input_names)
        if self.options.add_special_tokens and not self.in_words:
            self.core.warn_of_second_start(inputs[0].texts)
        columns = encode_columns(self.core, self.options, inputs, batch.takes_pending_columns)
        if batch.is_row and "length" in columns:  # transformers leaves it in a list
            columns["length"] = list_array(columns["length"].to_numpy(), np.arange(2))
        if self.target_names:
            inputs = self._inputs(batch, self.target_names)
            targets = encode_columns(self.target_core or self.core, self.target_options, inputs)
            columns["labels"] = targets["input_ids"].cast(pa.list_(pa.int64()))
        return columns

    def _inputs(self, batch: MapBatch, names: tuple[str, ...]) -> list[Sequences]:
        inputs = [self._read(batch, name) for name in names]
        if batch.is_row and len(inputs) == 2:
            pair = inputs[1].texts
            if not (len(pair) if self.in_words else pair.nbytes):
                del inputs[1]  # as transformers does outside a batch
        return inputs

    def _read(self, batch: MapBatch, name: str) -> Sequences:
        if not self.in_words:
            return self.sequences(self.texts(batch, name))
        what = f"this batch of column {name!r}"
        return self.sequences(*read_words(batch.column(name), self.nulls, what))


def _checked_names(core: Core, options: Options, column: str, pair: str | None) -> tuple[str, ...]:
    """The columns to read. Bad options raise here, and what is not covered warns."""
    names = (column,) if pair is None else (column, pair)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"A pair or a target is the name of one column, not {name!r:.80}.")
    try:
        row_spec_of(core, options, pair is not None)
    except UnsupportedError as error:
        if core.backend.name == "native":  # else loading it has warned
            message = f"tokenize_fn falls back to tokenizers. Not covered: {error}"
            warnings.warn(message, FallbackWarning, stacklevel=4)
    return names


def _target_options(options: Options, max_length: int | None) -> Options:
    cut, pad = options.truncation, options.padding
    if max_length is not None:
        cut = cut and replace(cut, max_length=max_length)
        pad = replace(pad, length=max_length) if pad and pad.length is not None else pad
    kept = {"input_ids", "overflow_to_sample_mapping"}
    columns = tuple(name for name in options.columns if name in kept)
    return Options(options.add_special_tokens, cut, pad, columns)
