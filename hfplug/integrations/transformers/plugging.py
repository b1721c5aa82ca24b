"""`plug`, and how a plugged tokenizer is copied and pickled."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from hfplug.errors import UnsupportedError
from hfplug.spec.source import Source

AnyTokenizer = TypeVar("AnyTokenizer")


def plug(tokenizer: AnyTokenizer, *, workers: int | None = None) -> AnyTokenizer:
    """A copy of a transformers tokenizer that encodes with hfplug's engine.

        tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(name))

    The copy has the same class and gives the same results, and the original is left as it was.
    An option or a class that is not covered goes to transformers, with one `FallbackWarning`.
    `workers` is the most processes to encode a large batch with, as in `Tokenizer`.
    """
    from hfplug.integrations.transformers.hook import hook_of, warn_of_fallback
    from hfplug.integrations.transformers.internals import check_class

    if not any(kind.__name__ == "PreTrainedTokenizerBase" for kind in type(tokenizer).__mro__):
        raise TypeError(
            f"plug takes a transformers tokenizer, not {type(tokenizer).__name__}. Load one with "
            "AutoTokenizer.from_pretrained. For a processor, plug its .tokenizer."
        )
    try:
        check_class(type(tokenizer))
        plugged: Any = _attach(*copy.deepcopy(_detach(tokenizer)), workers)
    except UnsupportedError as error:
        warn_of_fallback(str(error))
        try:
            return copy.deepcopy(tokenizer)
        except Exception:  # a component that is written in Python cannot be copied, so it is shared
            return copy.copy(tokenizer)
    hook = hook_of(plugged)
    try:
        hook.core(bool(plugged.split_special_tokens))
    except UnsupportedError as error:
        hook.warn(str(error))
    return plugged  # type: ignore[no-any-return]


class _ExactBackend:
    """Carries a `tokenizers.Tokenizer` through a pickle or a deep copy with no change to its ids.

    Its own pickle rounds Unigram's scores, which changes T5's ids, and renumbers added tokens.
    """

    def __init__(self, backend: Any) -> None:
        self.backend = backend

    def __reduce__(self) -> tuple[Any, ...]:
        backend = self.backend
        sampling = {name: getattr(backend.model, name, None) for name in ("alpha", "nbest_size")}
        return _rebuild, (Source.from_live(backend), backend.truncation, backend.padding, sampling)


# Pickles name `_rebuild` and `_attach`, so they keep their place and their parameters for good.
def _rebuild(source: Source, truncation: Any, padding: Any, sampling: Any) -> _ExactBackend:
    backend = source.reference()
    if truncation:
        backend.enable_truncation(**truncation)
    if padding:
        backend.enable_padding(**padding)
    for name, value in sampling.items():
        if value is not None:
            setattr(backend.model, name, value)
    return _ExactBackend(backend)


def _attach(shell: Any, carried: _ExactBackend, workers: int | None) -> Any:
    from hfplug.integrations.transformers.hook import EncodeHook
    from hfplug.integrations.transformers.internals import BACKEND, ENCODE, quicken_fingerprint

    hook = EncodeHook(shell, workers)
    state = vars(shell)
    quicken_fingerprint(state)
    state |= {BACKEND: carried.backend, ENCODE: hook.encode}
    state |= {name: partial(method, hook) for name, method in _METHODS.items()}
    return shell


def _detach(tokenizer: Any) -> tuple[Any, _ExactBackend]:
    """A shallow copy with no hook and no backend, and the backend."""
    from hfplug.integrations.transformers.internals import BACKEND, ENCODE, quicken_fingerprint

    shell = object.__new__(type(tokenizer))
    # The backend's key stays, so that every copy has its attributes in one order.
    state = vars(tokenizer) | {BACKEND: None}
    quicken_fingerprint(state)
    vars(shell).update({name: state[name] for name in state if name not in (ENCODE, *_METHODS)})
    return shell, _ExactBackend(tokenizer.backend_tokenizer)


def _reduce(hook: Any, protocol: int) -> tuple[Any, ...]:
    return _attach, (*_detach(hook.owner), hook.workers)


# Set on each plugged instance, with its hook as their first argument.
_METHODS: dict[str, Callable[..., Any]] = {
    "__reduce_ex__": _reduce,  # `copy` and `pickle` look this up on the instance
}
