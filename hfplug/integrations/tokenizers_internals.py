"""All that leans on the internals of `tokenizers`: noticing changes to a live tokenizer.

Serializing one takes milliseconds, and it has no version number and no hooks. So:

- The normalizer, the pre-tokenizer and the model's options are small, and are read each time.
- A Precompiled normalizer has 300 kB, so it is read only after some normalizer was replaced.
- Added tokens and the vocabulary change only through a few methods. Importing this module wraps
  those on their class, to count the calls. What they do stays the same.
- Each `tokenizer.model` is a new Python handle, whose first field points to the shared model. That
  pointer tells whether the model was replaced. On a release that the tests do not cover, the whole
  model is compared, which is slow.

Nothing is written to the model: Rust threads may be reading it.
"""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache, wraps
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


class _Edits:
    count = 0


# By the id of each backend, for as long as a snapshot of it is held.
_vocabulary_edits: weakref.WeakValueDictionary[int, _Edits] = weakref.WeakValueDictionary()
_normalizer_edits = _Edits()  # of all backends, since a Sequence does not know its own


class Snapshot:
    """What decides a tokenizer's bare ids, at one moment."""

    def __init__(self, backend: Any) -> None:
        # This is held so that the counting goes on.
        self._edits = _vocabulary_edits.setdefault(id(backend), _Edits())
        self._backend = backend
        self._model = backend.model  # while this is held, no other model can have its address
        self._identify = _address if addresses_identify_models() else _serialized
        options = [name for name in _MODEL_OPTIONS if hasattr(self._model, name)]
        self._read_options = attrgetter("__class__", *options)  # it takes one name at least
        self._normalizer: Any = None
        self._normalizer_read_at = -1
        self._state = self._read()

    def matches(self, backend: Any) -> bool:
        return backend is self._backend and self._read() == self._state

    def _read(self) -> tuple[Any, ...]:
        backend = self._backend
        if (count := _normalizer_edits.count) != self._normalizer_read_at:
            self._normalizer, self._normalizer_read_at = component_state(backend.normalizer), count
        edits = _vocabulary_edits.get(id(backend))  # another thread's, if both began at once
        return (
            edits and (edits, edits.count),
            self._identify(backend.model),
            self._read_options(self._model),
            self._normalizer,
            _settable_state(backend.normalizer),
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


def processor_state(backend: Any) -> bytes:
    """The post-processor's JSON."""
    processor = backend.post_processor
    return b"null" if processor is None else processor.__getstate__()


def component_state(component: Any) -> Any:
    if component is None:
        return None
    try:
        return component.__getstate__()
    except Exception:  # written in Python; tokenizers raises no narrower type
        return "custom"


def _settable_state(normalizer: Any) -> Any:
    """Without any Precompiled one, which has no field to set."""
    kind = type(normalizer)
    if kind is normalizers.Sequence:
        return [_settable_state(normalizer[index]) for index in range(len(normalizer))]
    return None if kind is normalizers.Precompiled else component_state(normalizer)


def _counting(method: Any, edits_of: Callable[[int], _Edits | None]) -> Any:
    @wraps(method)
    def counted(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        finally:
            if edits := edits_of(id(self)):
                edits.count += 1

    return counted


def _count_edits(backend_class: Any, sequence_class: Any) -> None:
    for name in _EDITING_METHODS:
        setattr(backend_class, name, _counting(getattr(backend_class, name), _vocabulary_edits.get))
    field = backend_class.normalizer
    setter = _counting(field.__set__, lambda _: _normalizer_edits)
    backend_class.normalizer = property(field.__get__, setter, doc=field.__doc__)
    sequence_class.__setitem__ = _counting(sequence_class.__setitem__, lambda _: _normalizer_edits)


_count_edits(Tokenizer, normalizers.Sequence)
