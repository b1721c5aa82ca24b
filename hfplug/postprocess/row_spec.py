"""What each row will hold: all that follows from the options and the post-processor."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from hfplug.arrays.flat import RowTemplate
from hfplug.core import Core
from hfplug.engine import layout
from hfplug.engine.layout import FIRST, PADDING, SPECIAL, UNLIMITED, Truncator
from hfplug.errors import UnsupportedError
from hfplug.postprocess.options import Options
from hfplug.spec.document import Json
from hfplug.spec.post_processors import read_template

_STRATEGIES = {
    "longest_first": layout.LONGEST_FIRST,
    "only_first": layout.ONLY_FIRST,
    "only_second": layout.ONLY_SECOND,
}


class RowSpec:
    """Raises UnsupportedError for a post-processor that no template describes."""

    def __init__(self, processor: Json | None, options: Options, paired: bool) -> None:
        self.options = options
        self.paired = paired
        self.template = template = read_template(processor, paired, options.add_special_tokens)
        if template.has_later_step:
            raise UnsupportedError("a ByteLevel post-processor after a template")
        self.overflow = "overflow_to_sample_mapping" in options.columns
        self.offsets = "offset_mapping" in options.columns
        self.truncator = truncator = self._truncator(processor)
        # Whether only the beginning of each text matters.
        self.stops_early = truncator.budget < UNLIMITED and not truncator.left and not self.overflow
        # Pairs, strides and `only_second` can meet a text that they cannot truncate.
        self.may_fail = paired or bool(truncator.stride) or truncator.strategy == layout.ONLY_SECOND

        padding = options.padding
        left = padding is not None and padding.side == "left"
        self.slots = vec[i64]((PADDING, *template.slots) if left else (*template.slots, PADDING))

        # By role: the ids of the runs that are not text, and each mask's value in any run.
        specials = template.specials
        self.fill_ids = [0] * PADDING + [int(padding.id) if padding else 0]
        self.fill_ids += [special.id for special in specials]
        masks = {
            "token_type_ids": [
                *template.type_ids,
                padding.type_id if padding else 0,
                *(special.type_id for special in specials),
            ],
            "attention_mask": [1] * PADDING + [0] + [1] * len(specials),
            "special_tokens_mask": [0] * PADDING + [1] + [1] * len(specials),
        }
        self.masks = {
            name: np.array(values, np.int8 if max(values) < 128 else np.int32)
            for name, values in masks.items()
        }
        # The masks that hold one value throughout a single text's row, padding apart.
        self.uniform = {
            name: values[FIRST]
            for name, values in masks.items()
            if set(values[SPECIAL:]) <= {values[FIRST]}
        }
        self.row_template = self._row_template()
        # Whether the row template and masks of one value make the whole row of a lone text.
        self.is_plain = (
            self.row_template is not None
            and not (padding and (padding.length or padding.multiple))
            and set(options.columns) <= {"input_ids", "length", *self.uniform}
        )

    def _truncator(self, processor: Json | None) -> Truncator:
        truncation = self.options.truncation
        if truncation is None:
            return Truncator(UNLIMITED, layout.LONGEST_FIRST, 0, False)
        max_length, stride = int(truncation.max_length), int(truncation.stride)
        room = max_length - len(read_template(processor, False, True).specials)
        if 0 <= room < stride:
            raise ValueError(
                f"stride={stride} must be less than the {room} tokens that max_length="
                f"{max_length} leaves after the special tokens."
            )
        budget = max_length - len(self.template.specials)
        if budget < 0:  # the unsigned subtraction in `tokenizers` wraps round
            budget = UNLIMITED
        strategy = _STRATEGIES[truncation.strategy]
        return Truncator(min(budget, UNLIMITED), strategy, stride, truncation.side == "left")

    def _row_template(self) -> RowTemplate | None:
        """The special case in which the engine can write finished rows, padding apart."""
        truncator = self.truncator
        if self.paired or self.offsets:
            return None
        if truncator.budget == UNLIMITED:
            return RowTemplate(*self.template.around_text())
        if self.stops_early and not truncator.stride and truncator.strategy != layout.ONLY_SECOND:
            return RowTemplate(*self.template.around_text(), truncator.budget)
        return None


def row_spec_of(core: Core, options: Options, paired: bool = False) -> RowSpec:
    """For the core's own post-processor."""
    backend: Any = core.backend
    if backend.name != "native":
        raise UnsupportedError("a pipeline that the engine does not cover")
    return _cached(json.dumps(backend.post_processor), options, paired)


@lru_cache(maxsize=64)
def _cached(processor: str, options: Options, paired: bool) -> RowSpec:
    return RowSpec(json.loads(processor), options, paired)
