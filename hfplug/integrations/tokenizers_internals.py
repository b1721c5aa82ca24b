"""All that leans on the internals of `tokenizers`: noticing changes to a live tokenizer.

Serializing one takes milliseconds, and it has no version number and no hooks. So:

- The normalizer, the pre-tokenizer and the model's options are small, and are read each time.
- Added tokens and the vocabulary change only through a few methods. Attributes on the one
  instance shadow those methods and count the calls.
- Each `tokenizer.model` is a new Python handle, whose first field points to the shared model. That
  pointer tells whether the model was replaced. On a release that the tests do not cover, the whole
  model is compared, which is slow.

Nothing is written to the model: Rust threads may be reading it.
"""

import ctypes
import weakref
from functools import cache
from operator import attrgetter
from typing import Any

from tokenizers import Tokenizer, __version__, models, normalizers

from hfplug.spec.installed import KNOWN_RELEASES

_EDITING_METHODS = ("add_tokens", "add_special_tokens", "train", "train_from_iterator")
# The options that can be set on a model in place. Each kind of model, and version, has some.
_MODEL_OPTIONS = (
    *("unk_token", "continuing_subword_prefix", "end_of_word_suffix", "max_input_chars_per_word"),
    *("dropout", "fuse_unk", "byte_fallback", "ignore_merges", "nbest_size", "alpha"),
)
# SentencePiece's rule sets (NFKC, with or without NMT's rules and case folding) differ on these.
_CHARACTER_MAP_PROBE = "A\t\x01\u200b\uff5e\ufb01"


class Snapshot:
    """What decides a tokenizer's bare ids, at one moment."""

    def __init__(self, backend: Any) -> None:
        # This is held so that the counting goes on.
        self._edits = _edit_counts.get(id(backend)) or _EditCount(backend)
        self._backend = backend
        self._model = backend.model  # while this is held, no other model can have its address
        self._identify = _address if addresses_identify_models() else _serialized
        options = [name for name in _MODEL_OPTIONS if hasattr(self._model, name)]
        self._read_options = attrgetter("__class__", *options)  # it takes one name at least
        self._state = self._read()

    def matches(self, backend: Any) -> bool:
        return backend is self._backend and self._read() == self._state

    def _read(self) -> tuple[Any, ...]:
        backend = self._backend
        edits = _edit_counts.get(id(backend))  # another thread's, if both began counting at once
        return (
            edits and (edits, edits.count),
            self._identify(backend.model),
            self._read_options(self._model),
            component_state(backend.normalizer),
            component_state(backend.pre_tokenizer),
        )


def _address(model: Any) -> Any:
    return ctypes.c_size_t.from_address(id(model) + object.__basicsize__).value


def _serialized(model: Any) -> Any:
    return model.__getstate__()


@cache
def addresses_identify_models() -> bool:
    if not __version__.startswith(KNOWN_RELEASES):  # no memory is read on an untested release
        return False
    one, other = Tokenizer(models.BPE()), Tokenizer(models.BPE())
    first, again, another = one.model, one.model, other.model
    has_field = type(first).__basicsize__ >= object.__basicsize__ + ctypes.sizeof(ctypes.c_size_t)
    return has_field and _address(first) == _address(again) != _address(another)


def own_attributes(backend: Any) -> dict[str, Any]:
    """What others have set on the instance."""
    own = {n: v.shadowed if isinstance(v, _Counted) else v for n, v in vars(backend).items()}
    return {name: value for name, value in own.items() if value is not None}


def processor_state(backend: Any) -> bytes:
    """The post-processor's JSON."""
    processor = backend.post_processor
    return b"null" if processor is None else processor.__getstate__()


def component_state(component: Any) -> Any:
    if component is None:
        return None
    kind = type(component)
    if kind is normalizers.Precompiled:  # 300 kB that cannot be edited, only replaced
        return component.normalize_str(_CHARACTER_MAP_PROBE)
    if kind is normalizers.Sequence:
        return [component_state(component[index]) for index in range(len(component))]
    try:
        return component.__getstate__()
    except Exception:  # written in Python; tokenizers raises no narrower type
        return "custom"


class _EditCount:
    """Counts the calls that edit a backend, for as long as a snapshot of it is held."""

    def __init__(self, backend: Any) -> None:
        self.count = 0
        _edit_counts[id(backend)] = self
        for name in _EDITING_METHODS:
            vars(backend)[name] = method = _Counted(backend, name)
            # Version 0.22 never frees a backend that one of its own attributes refers to.
            weakref.finalize(self, method.remove)


_edit_counts: weakref.WeakValueDictionary[int, _EditCount] = weakref.WeakValueDictionary()


class _Counted:
    def __init__(self, backend: Any, name: str) -> None:
        self.shadowed = own_attributes(backend).get(name)
        self._backend = backend
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method = self.shadowed or getattr(type(self._backend), self._name).__get__(self._backend)
        try:
            return method(*args, **kwargs)
        finally:
            if edits := _edit_counts.get(id(self._backend)):
                edits.count += 1

    def remove(self) -> None:
        attributes = vars(self._backend)
        if attributes.get(self._name) is self:
            del attributes[self._name]
            if self.shadowed:
                attributes[self._name] = self.shadowed
