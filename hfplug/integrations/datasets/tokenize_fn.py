"""`tokenize_fn`: the columns that a transformers tokenizer gives."""

import json
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hfplug.arrays.arrow import list_array
from hfplug.arrays.flat import Rows, RowTemplate, Texts
from hfplug.core import Core
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.inputs import Nulls
from hfplug.integrations.datasets.batches import Batch
from hfplug.integrations.datasets.lazy_columns import Columns
from hfplug.integrations.datasets.length_options import resolve_lengths
from hfplug.integrations.datasets.map_function import MapFunction
from hfplug.integrations.datasets.words import read_words
from hfplug.postprocess.arrow import to_arrow
from hfplug.postprocess.batch import assemble
from hfplug.postprocess.options import Options, choose_columns
from hfplug.postprocess.recipe import Recipe
from hfplug.postprocess.reference import reference_columns
from hfplug.postprocess.sides import Side
from hfplug.tokenizer import core_of
from hfplug.verification.spot_checks import spot_check_rows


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
    tokenizer = _with_splitting(core_of(tok), split_special_tokens)
    cut, pad = resolve_lengths(
        tokenizer,
        padding=padding,
        truncation=truncation,
        max_length=max_length,
        stride=stride,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side,
        truncation_side=truncation_side,
        pad_token=pad_token,
    )
    names = tokenizer.config.get("model_input_names", ["attention_mask"])
    columns = choose_columns(
        "token_type_ids" in names if return_token_type_ids is None else return_token_type_ids,
        "attention_mask" in names if return_attention_mask is None else return_attention_mask,
        return_special_tokens_mask,
        return_offsets_mapping,
        return_length,
        return_overflowing_tokens,
    )
    options = Options(bool(add_special_tokens), cut, pad, columns)
    function = _Tokenize(tokenizer, column, nulls, verify)
    function.prepare(text_pair, bool(is_split_into_words), options)
    if text_target is not None:
        if hasattr(tok, "_switch_to_target_mode"):
            tokenizer = _with_splitting(_target_tokenizer(tok), split_special_tokens)
        function.target = _Tokenize(tokenizer, text_target, nulls, verify)
        options = _target_options(options, max_target_length)
        function.target.prepare(text_pair_target, function.in_words, options)
    return function


class _Tokenize(MapFunction):
    __name__ = "tokenize_fn"
    target: "_Tokenize | None" = None  # makes the labels

    def prepare(self, pair: str | None, in_words: bool, options: Options) -> None:
        if not isinstance(pair, str | None):
            raise TypeError(f"A pair is given as the name of one column, not {pair!r:.80}.")
        self.pair = pair
        self.in_words = in_words
        self.options = options
        self.keeps_rows = "overflow_to_sample_mapping" not in options.columns
        # The post-processor's JSON, or None if `tokenizers` has to do the work.
        self.processor: str | None = None
        backend: Any = self.core.backend
        if backend.name == "native":
            processor = json.dumps(backend.post_processor, sort_keys=True)
            try:
                _recipe(processor, options, pair is not None)
                self.processor = processor
            except UnsupportedError as error:
                message = f"tokenize_fn falls back to tokenizers. Not covered: {error}"
                warnings.warn(message, FallbackWarning, stacklevel=3)

    def columns(self, batch: Batch) -> Columns:
        if self.in_words and not batch.is_row:
            batch.is_row = _is_one_row_of_words(batch.column(self.column))
        if batch.is_row and not self.keeps_rows:
            raise ValueError("Overflow adds rows, so map this function with batched=True.")
        sides = [self._side(batch, name) for name in (self.column, self.pair) if name is not None]
        if batch.is_row and len(sides) == 2 and _is_empty(sides[1]):
            del sides[1]  # as transformers does outside a batch
        if self.processor is None:
            columns = reference_columns(self.core.source, self.options, sides)
        else:
            recipe = _recipe(self.processor, self.options, len(sides) == 2)
            columns = to_arrow(assemble(self.core, recipe, sides))
        if batch.is_row and "length" in columns:  # transformers leaves it in a list
            columns["length"] = list_array(columns["length"].to_numpy(), np.arange(2))
        if self.target:
            columns["labels"] = self.target.columns(batch)["input_ids"].cast(pa.list_(pa.int64()))
        return columns

    def _side(self, batch: Batch, name: str) -> Side:
        check = self._check if self.verify else None
        if not self.in_words:
            return Side(self.texts(batch, name), None, check)
        what = f"this batch of column {name!r}"
        return Side(*read_words(batch.column(name), self.nulls, what), check)

    def _check(self, texts: Texts, row_template: RowTemplate, rows: Rows) -> None:
        spot_check_rows(self.core, texts, row_template, rows, self.verify)


@lru_cache(maxsize=64)
def _recipe(processor: str, options: Options, paired: bool) -> Recipe:
    return Recipe(json.loads(processor), options, paired)


def _with_splitting(tok: Core, split_special_tokens: bool | None) -> Core:
    if split_special_tokens is None or split_special_tokens == tok.source.split_special_tokens:
        return tok
    source = replace(tok.source, split_special_tokens=bool(split_special_tokens))
    return Core(source, tok.config, tok.workers)


def _target_tokenizer(tokenizer: Any) -> Core:
    """A translation model's tokenizer marks its targets with another language."""
    tokenizer._switch_to_target_mode()
    try:
        return core_of(tokenizer)
    finally:
        tokenizer._switch_to_input_mode()


def _target_options(options: Options, max_length: int | None) -> Options:
    cut, pad = options.truncation, options.padding
    if max_length is not None:
        cut = cut and replace(cut, max_length=max_length)
        pad = replace(pad, length=max_length) if pad and pad.length is not None else pad
    kept = {"input_ids", "overflow_to_sample_mapping"}
    columns = tuple(name for name in options.columns if name in kept)
    return Options(options.add_special_tokens, cut, pad, columns)


def _is_one_row_of_words(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(word, str) for word in values)


def _is_empty(side: Side) -> bool:
    return side.texts.nbytes == 0 if side.word_bounds is None else len(side.texts) == 0
