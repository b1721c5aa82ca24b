"""The replacement for the method through which all of a tokenizer's encoding passes."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from hfplug.core import Core
from hfplug.engine.layout import StrideError
from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.integrations.tokenizers_internals import Snapshot, component_state, processor_state
from hfplug.integrations.transformers.arguments import (
    as_flag,
    is_batch,
    read_inputs,
    row_spec_for,
    short_sample,
)
from hfplug.integrations.transformers.fingerprints import prepare_to_hash
from hfplug.integrations.transformers.internals import (
    ENCODE,
    IS_VERSION_4,
    as_in_version_5,
    refuses_words,
    warn_if_too_long,
)
from hfplug.integrations.transformers.results import batch_result, is_inside_map, short_result
from hfplug.parallel.batch.pending import Pending
from hfplug.postprocess.batch import EncodedBatch, encode_batch, submit_batch
from hfplug.spec.source import Source
from hfplug.version import ENGINE_VERSION


class EncodeHook:
    """It keeps nothing from one call to the next but caches, so threads may share it."""

    def __init__(self, owner: Any, workers: int | None, portable: bool = False) -> None:
        self.owner = owner
        self.workers = workers
        self.portable = portable
        # For the backend as it last stood, and by `split_special_tokens`: a core, or why not.
        self._built: tuple[Snapshot, dict[bool, Core | str]] | None = None
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` hashes the owner's __dict__, and so this. Caches and workers change no id.
        prepare_to_hash(self)
        return EncodeHook, (self.owner, None), {"version": ENGINE_VERSION}

    def encode(self, *args: Any, **kwargs: Any) -> Any:
        try:
            given, named = as_in_version_5(*args, **kwargs) if IS_VERSION_4 else (args, kwargs)
            return self._encode(*given, **named)
        except StrideError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            reason = str(error)
        # For a bad argument, this raises transformers' own error.
        result = getattr(type(self.owner), ENCODE)(self.owner, *args, **kwargs)
        self.warn(reason)
        return result

    def core(self, split_special_tokens: bool) -> Core:
        """The core for the owner as it is now. Raises UnsupportedError if there is none.

        It has no post-processor. Each call applies that, as translation models keep changing it.
        """
        backend, built = self.owner.backend_tokenizer, self._built
        if built is None or not built[0].matches(backend):
            built = self._built = Snapshot(backend), {}
        core = built[1].get(split_special_tokens)
        if core is None:
            core = built[1][split_special_tokens] = self._build(backend, split_special_tokens)
        if isinstance(core, str):
            raise UnsupportedError(core)
        return core

    def _build(self, backend: Any, split_special_tokens: bool) -> Core | str:
        if getattr(backend.model, "alpha", None):
            return "Unigram sampling (alpha)"
        try:
            source = Source.from_live(backend).without_post_processor()
            source = replace(source, split_special_tokens=split_special_tokens)
            return Core(source, {}, self.workers, strict=True)
        except UnsupportedError as error:  # the component's name, less the advice about `strict`
            return str(error).partition("; strict=")[0].rpartition("does not cover ")[2]

    def describe_backend(self) -> Any:
        """All that decides what the backend gives, or None if the engine does not cover it."""
        backend = self.owner.backend_tokenizer
        try:
            digest = self.core(bool(self.owner.split_special_tokens)).source.digest
        except UnsupportedError:
            return None
        decoder = component_state(backend.decoder)
        return None if decoder == "custom" else (digest, processor_state(backend), decoder)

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
        core = self.core(split_special_tokens is not False and as_flag(split_special_tokens))

        in_words = is_split_into_words is not False and as_flag(is_split_into_words)
        if in_words and refuses_words(owner):
            raise ValueError("words without add_prefix_space")
        batched = is_batch(text, in_words)
        short = not (in_words or return_offsets_mapping or return_overflowing_tokens)
        texts = short_sample(text, text_pair) if short else ()
        inputs = [] if texts else read_inputs(text, text_pair, in_words)

        pad = None
        if padding_strategy != "do_not_pad":
            pad = (owner.pad_token_id, owner.pad_token, owner.pad_token_type_id)
        if return_token_type_ids is None:
            return_token_type_ids = "token_type_ids" in owner.model_input_names
        if return_attention_mask is None:
            return_attention_mask = "attention_mask" in owner.model_input_names
        spec = row_spec_for(
            processor_state(owner.backend_tokenizer),
            len(texts or inputs) == 2,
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
            result, length = short_result(core, spec, texts, return_tensors, batched)
            if max_length is None and length > owner.model_max_length:
                warn_if_too_long(owner, length, verbose)
            return result
        if batched and return_tensors is None and is_inside_map():
            batch = submit_batch(core, spec, inputs)
        else:
            batch = Pending.of(encode_batch(core, spec, inputs))
        if max_length is None:
            batch = batch.then(partial(_warn_of_first_long_row, owner, verbose))
        return batch_result(core, spec, inputs, batch, return_tensors, batched)


def _warn_of_first_long_row(owner: Any, verbose: bool, batch: EncodedBatch) -> EncodedBatch:
    lengths = batch.column("length")
    if int(lengths.max()) > owner.model_max_length:
        warn_if_too_long(owner, int(lengths[lengths > owner.model_max_length][0]), verbose)
    return batch


def hook_of(plugged: Any) -> EncodeHook:
    hook: EncodeHook = getattr(plugged, ENCODE).__self__
    return hook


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
