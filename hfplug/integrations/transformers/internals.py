"""All that leans on the internals of transformers.

All encoding in a tokenizer that is backed by `tokenizers` passes through one private method, which
`plug` shadows with an attribute of the instance. A class that does it otherwise is left alone, and
`probe.py` tries a version that is newer than these lines.
"""
# ruff: noqa: SLF001

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import transformers
from transformers import BatchEncoding, PreTrainedTokenizerFast

from hfplug.errors import UnsupportedError
from hfplug.integrations.lazy import LazyColumns
from hfplug.integrations.transformers.arguments import is_batch

Built = TypeVar("Built")

IS_VERSION_4 = transformers.__version__.startswith("4.")
ENCODE = "_batch_encode_plus" if IS_VERSION_4 else "_encode_plus"
BACKEND = "_tokenizer"
# The hook does the work of these, so a class that has its own version is not covered.
_REPLACED = (ENCODE, "_convert_encoding", "set_truncation_and_padding")
# The vocabulary and merges that the backend was built from, and the warnings given so far.
LEFTOVERS = ("_vocab", "_vocab_scores", "_merges", "deprecation_warnings")
# In version 4, these have their own only to refuse words unless `add_prefix_space` is set.
_CHECKING_WORDS = {
    f"{model}TokenizerFast.{ENCODE}"
    for model in (
        *("Bart", "Blenderbot", "Bloom", "CodeGen", "Cohere", "Deberta"),
        *("GPT2", "LED", "Longformer", "Mvp", "Roberta", "Whisper"),
    )
}


def check_class(kind: type) -> None:
    if not issubclass(kind, PreTrainedTokenizerFast):
        raise UnsupportedError(f"{kind.__name__}, which is not backed by `tokenizers`")
    for name in _REPLACED:
        method = getattr(kind, name, None)
        if method is not getattr(PreTrainedTokenizerFast, name, None) and not _checks_words(method):
            raise UnsupportedError(f"{kind.__name__}, which has its own {name}")


def refuses_words(tokenizer: Any) -> bool:
    return _checks_words(getattr(type(tokenizer), ENCODE)) and not tokenizer.add_prefix_space


def _checks_words(method: Any) -> bool:
    is_built_in = getattr(method, "__module__", "").startswith("transformers.models.")
    return IS_VERSION_4 and is_built_in and method.__qualname__ in _CHECKING_WORDS


def as_in_version_5(batch_text_or_text_pairs: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """The arguments of version 4's method, whose input is always a batch with any pairs in it."""
    if not is_batch(batch_text_or_text_pairs, bool(kwargs.get("is_split_into_words"))):
        raise TypeError("an input that is not a batch")
    return (batch_text_or_text_pairs, None, *args), kwargs


def in_target_mode(tokenizer: Any, build: Callable[[Any], Built]) -> Built:
    """`build(tokenizer)` while a translation model's tokenizer marks the target language."""
    tokenizer._switch_to_target_mode()
    try:
        return build(tokenizer)
    finally:
        tokenizer._switch_to_input_mode()


def warn_if_too_long(tokenizer: Any, length: int, verbose: bool) -> None:
    tokenizer._eventual_warn_about_too_long_sequence(range(length), None, verbose)


class LazyBatchEncoding(LazyColumns, BatchEncoding):  # type: ignore[misc]
    """A large result, whose lists and encodings are made when they are read."""

    _make_encodings: Callable[[], Any]

    @classmethod
    def of(
        cls, columns: dict[str, Any], make_encodings: Callable[[], Any], n_sequences: int
    ) -> Any:
        result = cls(columns, n_sequences=n_sequences)
        del result._encodings
        result._make_encodings = make_encodings
        return result

    @cached_property
    def _encodings(self) -> Any:
        return self._make_encodings()

    def __getitem__(self, key: Any) -> Any:
        return (LazyColumns if isinstance(key, str) else BatchEncoding).__getitem__(self, key)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("data", ()):
            raise AttributeError(name)
        return self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchEncoding, (self.data, self.encodings)


def restore_backend_methods(tokenizer: Any) -> None:
    """CLIP wraps its backend's `decode`, and no pickle can hold the wrapper."""
    wraps = hasattr(type(tokenizer), "_wrap_decode_method_backend_tokenizer")
    if wraps and "decode" not in vars(tokenizer.backend_tokenizer):
        tokenizer._wrap_decode_method_backend_tokenizer()
