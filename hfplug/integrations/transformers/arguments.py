"""Read the arguments of `_encode_plus`. Whatever raises here is left to transformers to judge."""

import json
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from hfplug.arrays.flat import bounds_of
from hfplug.errors import UnsupportedError
from hfplug.inputs import as_texts
from hfplug.postprocess.options import Options, Padding, Truncation, choose_columns
from hfplug.postprocess.row_spec import RowSpec
from hfplug.postprocess.sequences import Sequences

_SEQUENCES = (list, tuple)
_SHORT_CHARACTERS = 8192


@lru_cache(maxsize=256, typed=True)
def row_spec_for(
    processor: bytes,
    paired: bool,
    add_special_tokens: Any,
    truncation_strategy: Any,
    truncation_side: Any,
    max_length: Any,
    stride: Any,
    padding_strategy: Any,
    padding_side: Any,
    pad_to_multiple_of: Any,
    pad: tuple[int, str, int] | None,
    *return_flags: Any,
) -> RowSpec:
    """`pad` is the padding token's id, text and type id, if the call pads."""
    truncation = padding = None
    if truncation_strategy != "do_not_truncate":
        truncation = Truncation(max_length, truncation_strategy, stride, truncation_side)
    if pad is not None:
        length = max_length if padding_strategy == "max_length" else None
        padding = Padding(length, pad_to_multiple_of, padding_side, *pad)
    columns = choose_columns(*return_flags)
    options = Options(as_flag(add_special_tokens), truncation, padding, columns)
    return RowSpec(json.loads(processor), options, paired)


def as_flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{value!r} in place of True or False")
    return bool(value)


def is_batch(text: Any, in_words: bool) -> bool:
    if not isinstance(text, _SEQUENCES):
        return False
    return not in_words or (len(text) > 0 and isinstance(text[0], _SEQUENCES))


def short_sample(text: Any, text_pair: Any) -> tuple[str, ...]:
    """The text and its pair, if the call is about one short sample. An empty pair is no pair."""
    if isinstance(text, _SEQUENCES) and len(text) == 1 and text_pair is None:
        sample = text[0]  # version 4 passes each lone sample as a batch of one
        if not _is_pair(sample, False):
            text = sample
        elif isinstance(sample[1], str) and sample[1]:
            text, text_pair = sample
    if isinstance(text, str) and len(text) < _SHORT_CHARACTERS:
        if text_pair is None:
            return (text,)
        if isinstance(text_pair, str) and len(text_pair) < _SHORT_CHARACTERS:
            return (text, text_pair) if text_pair else (text,)
    return ()


def read_inputs(text: Any, text_pair: Any, in_words: bool) -> list[Sequences]:
    """The texts, and their pairs if there are any."""
    if not isinstance(text_pair, str | list | tuple | None):
        raise TypeError(f"text_pair of type {type(text_pair).__name__}")
    inputs: list[Any]
    if not is_batch(text, in_words):
        inputs = [[text], [text_pair]] if text_pair else [[text]]
    elif text_pair is not None:
        if isinstance(text_pair, str) or len(text_pair) != len(text):
            raise ValueError("text_pair does not match the batch")
        inputs = [text, text_pair]
    elif text and _is_pair(text[0], in_words):
        if not all(_is_pair(sample, in_words) for sample in text):
            raise UnsupportedError("a batch that mixes pairs and single texts")
        inputs = list(zip(*text, strict=True))
    else:
        inputs = [text]
    if not inputs[0]:
        raise ValueError("an empty batch")
    return [_read_words(rows) if in_words else Sequences(as_texts(rows)) for rows in inputs]


def _is_pair(sample: Any, in_words: bool) -> bool:
    if not isinstance(sample, _SEQUENCES) or len(sample) != 2:
        return False
    return not in_words or isinstance(sample[0], _SEQUENCES)


def _read_words(samples: Any) -> Sequences:
    if not all(isinstance(words, _SEQUENCES) for words in samples):
        raise TypeError("words that are not in a list")
    return Sequences(as_texts(list(chain.from_iterable(samples))), bounds_of(map(len, samples)))
