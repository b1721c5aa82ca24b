"""The replacement for one tokenizer's `_encode_plus`, through which all its encoding passes."""

import warnings
from typing import Any

from hfplug.core import Core
from hfplug.engine.layout import StrideError
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.integrations.transformers.arguments import (
    as_flag,
    is_batch,
    read_sides,
    recipe_for,
    short_sample,
)
from hfplug.integrations.transformers.engines import Engines, processor_state
from hfplug.integrations.transformers.results import encode_sample, encode_sides


class Encoder:
    """It keeps nothing from one call to the next but caches, so threads may share it."""

    def __init__(self, owner: Any, workers: int | None = None) -> None:
        self.owner = owner
        self.workers = workers
        self._engines: Engines | None = None
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` hashes the owner's __dict__, and so this. Caches and workers change no id.
        return Encoder, (self.owner,)

    def encode_plus(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._encode(*args, **kwargs)
        except StrideError:
            raise
        except (TypeError, ValueError, OverflowError, UnsupportedError) as error:
            reason = str(error)
        # For a bad argument, this raises transformers' own error.
        result = type(self.owner)._encode_plus(self.owner, *args, **kwargs)
        self.warn(reason)
        return result

    def engine(self, split_special_tokens: bool) -> Core:
        """The engine for the owner as it is now. Raises UnsupportedError if there is none."""
        backend = self.owner._tokenizer
        engines = self._engines
        if engines is None or not engines.watch.unchanged(backend):
            engines = self._engines = Engines(backend, self.workers)
        return engines.get(split_special_tokens)

    def warn(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warn_of_fallback(reason)

    def _encode(
        self,
        text: Any,
        text_pair: Any = None,
        add_special_tokens: Any = True,
        padding_strategy: Any = "do_not_pad",
        truncation_strategy: Any = "do_not_truncate",
        max_length: Any = None,
        stride: Any = 0,
        is_split_into_words: Any = False,
        pad_to_multiple_of: Any = None,
        padding_side: Any = None,
        return_tensors: Any = None,
        return_token_type_ids: Any = None,
        return_attention_mask: Any = None,
        return_overflowing_tokens: Any = False,
        return_special_tokens_mask: Any = False,
        return_offsets_mapping: Any = False,
        return_length: Any = False,
        verbose: Any = True,
        split_special_tokens: Any = None,
        **others: Any,
    ) -> Any:
        owner = self.owner
        if others:
            _refuse_unknown(others)
        if split_special_tokens is None:
            split_special_tokens = owner.split_special_tokens
        core = self.engine(split_special_tokens is not False and as_flag(split_special_tokens))

        in_words = is_split_into_words is not False and as_flag(is_split_into_words)
        short = not (in_words or return_offsets_mapping or return_overflowing_tokens)
        texts = short_sample(text, text_pair) if short else ()
        sides = [] if texts else read_sides(text, text_pair, in_words)

        pad = None
        if padding_strategy != "do_not_pad":
            pad = (owner.pad_token_id, owner.pad_token, owner.pad_token_type_id)
        if return_token_type_ids is None:
            return_token_type_ids = "token_type_ids" in owner.model_input_names
        if return_attention_mask is None:
            return_attention_mask = "attention_mask" in owner.model_input_names
        recipe = recipe_for(
            processor_state(owner._tokenizer),
            len(texts or sides) == 2,
            add_special_tokens,
            truncation_strategy,
            owner.truncation_side,
            max_length,
            stride,
            padding_strategy,
            owner.padding_side if padding_side is None else padding_side,
            pad_to_multiple_of,
            pad,
            return_token_type_ids,
            return_attention_mask,
            return_special_tokens_mask,
            return_offsets_mapping,
            return_length,
            return_overflowing_tokens,
        )

        if texts:
            result, lengths = encode_sample(core, recipe, texts, return_tensors)
        else:
            batched = is_batch(text, in_words)
            result, lengths = encode_sides(core, recipe, sides, batched, return_tensors)
        if max_length is None and max(lengths) > owner.model_max_length:
            length = next(length for length in lengths if length > owner.model_max_length)
            owner._eventual_warn_about_too_long_sequence(range(length), max_length, verbose)
        return result


def _refuse_unknown(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name != "sanitize_control_tokens" or value:
            raise UnsupportedError(f"the option {name}")


def warn_of_fallback(reason: str) -> None:
    warnings.warn(
        f"hfplug leaves this to transformers, which is right but slower. Not covered: {reason}",
        FallbackWarning,
        stacklevel=4,
    )
