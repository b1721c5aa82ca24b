"""All that follows from a call's options and the post-processor, before any text is seen."""

from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from hfplug.arrays.flat import RowTemplate
from hfplug.engine import layout
from hfplug.engine.layout import FIRST, PADDING, SPECIAL, UNLIMITED, Cut
from hfplug.postprocess.options import Options
from hfplug.postprocess.templates import read_template

_STRATEGIES = {
    "longest_first": layout.LONGEST_FIRST,
    "only_first": layout.ONLY_FIRST,
    "only_second": layout.ONLY_SECOND,
}


class Recipe:
    """Raises UnsupportedError for a post-processor that no template describes."""

    def __init__(self, processor: Any, options: Options, paired: bool) -> None:
        self.options = options
        self.paired = paired
        self.template = template = read_template(processor, paired, options.add_special_tokens)
        self.overflow = "overflow_to_sample_mapping" in options.columns
        self.offsets = "offset_mapping" in options.columns
        self.cut = self._cut(processor)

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
        self.masks = {name: _narrow(values) for name, values in masks.items()}
        # The masks that hold one value throughout a row of this row_template.
        self.uniform = {
            name: values[FIRST]
            for name, values in masks.items()
            if set(values[SPECIAL:]) <= {values[FIRST]}
        }
        self.row_template = self._row_template()
        # The row_template, if a lone text needs nothing else but masks of one value.
        pads_lone_text = padding is not None and (padding.length or padding.multiple)
        plain = not pads_lone_text and set(options.columns) <= {
            "input_ids",
            "length",
            *self.uniform,
        }
        self.plain_row_template = self.row_template if plain else None

    @property
    def stops_early(self) -> bool:
        """Whether only the beginning of each text matters."""
        return self.cut.budget < UNLIMITED and not self.cut.left and not self.overflow

    def _cut(self, processor: Any) -> Cut:
        truncation = self.options.truncation
        if truncation is None:
            return Cut(UNLIMITED, layout.LONGEST_FIRST, 0, False)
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
        return Cut(min(budget, UNLIMITED), strategy, stride, truncation.side == "left")

    def _row_template(self) -> RowTemplate | None:
        """The template with which the engine writes finished rows, padding apart, if any."""
        cut = self.cut
        if self.paired or self.offsets:
            return None
        if cut.budget < UNLIMITED and (
            not self.stops_early or cut.stride or cut.strategy == layout.ONLY_SECOND
        ):
            return None
        at = self.template.slots.index(FIRST)
        ids = tuple(self.fill_ids[SPECIAL:])
        return RowTemplate(ids[:at], ids[at:], cut.budget if self.stops_early else None)


def _narrow(values: list[int]) -> Any:
    return np.array(values, np.int8 if max(values) < 128 else np.int32)
