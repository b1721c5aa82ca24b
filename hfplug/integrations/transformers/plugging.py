"""`plug`, and how a plugged tokenizer is copied and pickled."""

import copy
from functools import partial
from typing import Any, TypeVar

from hfplug.errors import UnsupportedError
from hfplug.integrations.transformers.copying import ExactBackend
from hfplug.integrations.transformers.hashing import quicken

AnyTokenizer = TypeVar("AnyTokenizer")

# The encoder does the work of these, so a class that has its own version is not covered.
_REPLACED = ("_encode_plus", "_convert_encoding", "set_truncation_and_padding")
_HOOKS = ("_encode_plus", "__reduce_ex__")


def plug(tokenizer: AnyTokenizer, *, workers: int | None = None) -> AnyTokenizer:
    """A copy of a transformers tokenizer that encodes with hfplug's engine.

        tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(name))

    The copy has the same class and gives the same results, and the original is left as it was.
    An option or a class that is not covered goes to transformers, with one `FallbackWarning`.
    `workers` is the most processes to encode a large batch with, as in `Tokenizer`.
    """
    from hfplug.integrations.transformers.encoder import warn_of_fallback

    if not any(kind.__name__ == "PreTrainedTokenizerBase" for kind in type(tokenizer).__mro__):
        raise TypeError(
            f"plug takes a transformers tokenizer, not {type(tokenizer).__name__}. Load one with "
            "AutoTokenizer.from_pretrained. For a processor, plug its .tokenizer."
        )
    try:
        _check_class(type(tokenizer))
        plugged: Any = _attach(*copy.deepcopy(_detach(tokenizer)), workers)
    except UnsupportedError as error:
        warn_of_fallback(str(error))
        return _copy_uncovered(tokenizer)
    encoder = plugged._encode_plus.__self__
    try:
        encoder.engine(bool(plugged.split_special_tokens))
    except UnsupportedError as error:
        encoder.warn(str(error))
    return plugged  # type: ignore[no-any-return]


def _check_class(kind: type) -> None:
    from transformers import TokenizersBackend

    if not issubclass(kind, TokenizersBackend):
        raise UnsupportedError(f"{kind.__name__}, which is not backed by `tokenizers`")
    for name in _REPLACED:
        if getattr(kind, name) is not getattr(TokenizersBackend, name):
            raise UnsupportedError(f"{kind.__name__}, which has its own {name}")


def _copy_uncovered(tokenizer: AnyTokenizer) -> AnyTokenizer:
    try:
        return copy.deepcopy(tokenizer)
    except Exception:  # a component that is written in Python cannot be copied, so it is shared
        return copy.copy(tokenizer)


def _detach(tokenizer: Any) -> tuple[Any, ExactBackend]:
    """A shallow copy with no hooks and no backend, and the backend."""
    shell = object.__new__(type(tokenizer))
    # The backend's key stays, so that every copy has its attributes in one order.
    state = vars(tokenizer) | {"_tokenizer": None}
    quicken(state)
    vars(shell).update({name: value for name, value in state.items() if name not in _HOOKS})
    return shell, ExactBackend(tokenizer._tokenizer)


def _attach(shell: Any, carried: ExactBackend, workers: int | None) -> Any:
    from hfplug.integrations.transformers.encoder import Encoder

    encoder = Encoder(shell, workers)
    quicken(vars(shell))
    shell._tokenizer = carried.backend
    shell._encode_plus = encoder.encode_plus
    # `copy` and `pickle` look this up on the instance. Each copy needs an encoder of its own.
    shell.__reduce_ex__ = partial(_reduce, encoder)
    return shell


def _reduce(encoder: Any, protocol: int) -> tuple[Any, ...]:
    return _attach, (*_detach(encoder.owner), encoder.workers)
