"""`plug`, and how a plugged tokenizer is copied and pickled."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from hfplug.errors import UnsupportedError
from hfplug.integrations.transformers.copies import (
    deep_copy,
    describe_backend,
    rebuild_backend,
    shallow_copy,
)
from hfplug.pickling import reduced
from hfplug.spec.source import Source

AnyTokenizer = TypeVar("AnyTokenizer")


def plug(tokenizer: AnyTokenizer, *, workers: int | None = None) -> AnyTokenizer:
    """A copy of a transformers tokenizer that encodes with hfplug's engine.

        tokenizer = hfplug.plug(AutoTokenizer.from_pretrained(name))

    The copy has the same class and gives the same results, and the original is left as it was.
    An option or a class that is not covered goes to transformers, with one `FallbackWarning`.
    `workers` is the most processes to encode a large batch with, as in `Tokenizer`.
    """
    if not any(kind.__name__ == "PreTrainedTokenizerBase" for kind in type(tokenizer).__mro__):
        raise TypeError(
            f"plug takes a transformers tokenizer, not {type(tokenizer).__name__}. Load one with "
            "AutoTokenizer.from_pretrained. For a processor, plug its .tokenizer."
        )
    from hfplug.integrations.transformers.hook import warn_of_fallback
    from hfplug.integrations.transformers.internals import check_class

    try:
        if not hasattr(tokenizer, "backend_tokenizer"):
            check_class(type(tokenizer))  # which says so
        copied = deep_copy(tokenizer, _own_state(tokenizer), {})
    except UnsupportedError as error:
        warn_of_fallback(str(error))
        try:
            return copy.deepcopy(tokenizer)
        except Exception:  # a component that is written in Python cannot be copied, so it is shared
            return copy.copy(tokenizer)
    if hook := plug_in_place(copied, workers):
        try:
            hook.core(bool(copied.split_special_tokens))
        except UnsupportedError as error:
            hook.warn(str(error))
    return copied  # type: ignore[no-any-return]


def plug_in_place(tokenizer: Any, workers: int | None = None, portable: bool = False) -> Any:
    """Give this very tokenizer a hook, and return that. If it is not covered, warn and give None.

    The engine is built at the first call. A `portable` one pickles as an ordinary tokenizer.
    """
    from hfplug.integrations.transformers.fingerprints import mark_leftovers
    from hfplug.integrations.transformers.hook import EncodeHook, warn_of_fallback
    from hfplug.integrations.transformers.internals import ENCODE, check_class
    from hfplug.integrations.transformers.probe import check_versions

    unplug(tokenizer)
    state = vars(tokenizer)
    try:
        check_class(type(tokenizer))
        check_versions()
        if ENCODE in state:
            raise UnsupportedError(f"a tokenizer whose {ENCODE} was replaced")
    except UnsupportedError as error:
        warn_of_fallback(str(error))
        return None
    hook = EncodeHook(tokenizer, workers, portable)
    mark_leftovers(state)
    state[ENCODE] = hook.encode
    for name, method in _METHODS.items():
        state.setdefault(name, partial(method, hook))
    return hook


def unplug(tokenizer: Any) -> None:
    for name in vars(tokenizer).keys() - _own_state(tokenizer).keys():
        del vars(tokenizer)[name]


def _own_state(tokenizer: Any) -> dict[str, Any]:
    """The attributes that `plug_in_place` did not set."""
    from hfplug.integrations.transformers.hook import EncodeHook

    def is_ours(value: Any) -> bool:
        if isinstance(value, partial):
            return value.func in _METHODS.values()
        return isinstance(getattr(value, "__self__", None), EncodeHook)

    return {name: value for name, value in vars(tokenizer).items() if not is_ours(value)}


def _deepcopy(hook: Any, memo: dict[int, Any]) -> Any:
    copied = deep_copy(hook.owner, _own_state(hook.owner), memo)
    plug_in_place(copied, hook.workers, hook.portable)
    return copied


def _reduce(hook: Any, protocol: int) -> Any:
    from hfplug.integrations.transformers.internals import BACKEND

    owner, state = hook.owner, _own_state(hook.owner)
    if hook.portable:
        return shallow_copy(owner, state).__reduce_ex__(protocol)
    # The backend's key stays, so that every copy has its attributes in one order.
    tokenizer = shallow_copy(owner, state | {BACKEND: None})
    return reduced(restore_plugged, tokenizer, _ExactBackend(owner.backend_tokenizer), hook.workers)


class _ExactBackend:
    """`copy.copy` passes this on as it is, and so shares the backend. A pickle rebuilds it."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(restore_backend, *describe_backend(self.backend))


def restore_plugged(tokenizer: Any, carried: _ExactBackend, workers: int | None) -> Any:
    from hfplug.integrations.transformers.internals import BACKEND, restore_backend_methods

    vars(tokenizer)[BACKEND] = carried.backend
    restore_backend_methods(tokenizer)
    plug_in_place(tokenizer, workers)
    return tokenizer


def restore_backend(source: Source, truncation: Any, padding: Any, sampling: Any) -> _ExactBackend:
    return _ExactBackend(rebuild_backend(source, truncation, padding, sampling))


def _apply_chat_template(hook: Any, /, *args: Any, **kwargs: Any) -> Any:
    from hfplug.integrations.transformers.chat import apply_chat_template

    return apply_chat_template(hook, *args, **kwargs)


# Set on each plugged instance, with its hook as their first argument.
_METHODS: dict[str, Callable[..., Any]] = {
    # `copy` and `pickle` look these up on the instance. Each copy needs a hook of its own.
    "__deepcopy__": _deepcopy,
    "__reduce_ex__": _reduce,
    "apply_chat_template": _apply_chat_template,
}
