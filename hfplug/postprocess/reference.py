"""The same Arrow columns from `tokenizers` itself, for what the engine does not cover."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa

from hfplug.postprocess.options import Options
from hfplug.postprocess.sequences import Sequences
from hfplug.spec.source import Source

_TOKEN_COLUMNS = {
    "input_ids": ("ids", pa.int32()),
    "token_type_ids": ("type_ids", pa.int8()),
    "attention_mask": ("attention_mask", pa.int8()),
    "special_tokens_mask": ("special_tokens_mask", pa.int8()),
    "offset_mapping": ("offsets", pa.list_(pa.int64())),
}


def reference_columns(
    source: Source, options: Options, inputs: Sequence[Sequences]
) -> dict[str, Any]:
    samples = [_samples(sequences) for sequences in inputs]
    encodings = _configured(source, options).encode_batch(
        samples[0] if len(inputs) == 1 else list(zip(*samples, strict=True)),
        is_pretokenized=inputs[0].word_bounds is not None,
        add_special_tokens=options.add_special_tokens,
    )
    overflow = "overflow_to_sample_mapping" in options.columns
    rows = [
        (sample, row)
        for sample, first in enumerate(encodings)
        for row in ([first, *first.overflowing] if overflow else [first])
    ]
    columns = {}
    for name in options.columns:
        if name in _TOKEN_COLUMNS:
            attribute, kind = _TOKEN_COLUMNS[name]
            columns[name] = pa.array([getattr(row, attribute) for _, row in rows], pa.list_(kind))
        else:
            numbers = [len(row) if name == "length" else sample for sample, row in rows]
            columns[name] = pa.array(numbers, pa.int64())
    return columns


def _samples(sequences: Sequences) -> list[Any]:
    strings = sequences.texts.strings()
    if sequences.word_bounds is None:
        return strings
    return [strings[start:end] for start, end in pairwise(sequences.word_bounds.tolist())]


@lru_cache(maxsize=4)
def _configured(source: Source, options: Options) -> Any:
    reference = source.reference()
    if cut := options.truncation:
        reference.enable_truncation(
            cut.max_length, stride=cut.stride, strategy=cut.strategy, direction=cut.side
        )
    if pad := options.padding:
        reference.enable_padding(
            length=pad.length,
            pad_to_multiple_of=pad.multiple,
            direction=pad.side,
            pad_id=pad.id,
            pad_token=pad.token,
            pad_type_id=pad.type_id,
        )
    return reference
