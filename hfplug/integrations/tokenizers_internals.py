"""All that leans on the internals of `tokenizers`: noticing changes to a live tokenizer.

Serializing one takes milliseconds, and it has no version number and no hooks. So:

- The normalizer, the pre-tokenizer and the model's options are small, and are read each time.
- Added tokens and the vocabulary change only through a few methods. Attributes on the one
  instance shadow those methods and count the calls.
- A model that was replaced is told by writing to the model that we know and reading it back
  through the tokenizer, because each `tokenizer.model` is a new handle with no identity.
"""

import weakref
from functools import partial
from operator import attrgetter, call
from typing import Any

from tokenizers import models, normalizers

_EDITING_METHODS = ("add_tokens", "add_special_tokens", "train", "train_from_iterator")
_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
# Each model's options, and two values of the first: the one that is not in force is the mark.
_MODELS: dict[type, tuple[tuple[str, ...], tuple[Any, Any]]] = {
    models.BPE: (
        ("dropout", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges", *_AFFIXES),
        (0.0, None),
    ),
    models.Unigram: (("nbest_size", "alpha"), (1, None)),
    models.WordPiece: (("max_input_chars_per_word", "unk_token", _AFFIXES[0]), (101, 100)),
    models.WordLevel: (("unk_token",), ("[UNK]", "<unk>")),
}
# SentencePiece's rule sets (NFKC, with or without NMT's rules and case folding) differ on these.
_CHARACTER_MAP_PROBE = "A\t\x01\u200b\uff5e\ufb01"


class Snapshot:
    def __init__(self, backend: Any) -> None:
        self._backend = backend
        if "hfplug_edits" not in vars(backend):
            backend.hfplug_edits = 0
            for name in _EDITING_METHODS:
                setattr(backend, name, _counting(weakref.ref(backend), name))
        self._model = backend.model
        names, marks = _MODELS[type(self._model)]
        self._read_options = attrgetter(*names)
        self._marked = name = names[0]
        value = getattr(self._model, name)
        self._mark = partial(setattr, self._model, name, marks[value == marks[0]])
        self._unmark = partial(setattr, self._model, name, value)
        self._state = self._read()

    def matches(self, backend: Any) -> bool:
        if backend is not self._backend or self._read() != self._state:
            return False
        read = partial(getattr, backend.model, self._marked, None)
        # No bytecode runs between these steps, so no other Python thread ever sees the mark.
        before, _, after, _ = map(call, (read, self._mark, read, self._unmark))
        return bool(before != after)

    def _read(self) -> tuple[Any, ...]:
        backend = self._backend
        return (
            backend.hfplug_edits,
            self._read_options(self._model),
            _describe(backend.normalizer),
            _describe(backend.pre_tokenizer),
        )


def processor_state(backend: Any) -> bytes:
    """The post-processor's JSON."""
    processor = backend.post_processor
    return b"null" if processor is None else processor.__getstate__()


def _describe(component: Any) -> Any:
    if component is None:
        return None
    kind = type(component)
    if kind is normalizers.Precompiled:  # 300 kB that cannot be edited, only replaced
        return component.normalize_str(_CHARACTER_MAP_PROBE)
    if kind is normalizers.Sequence:
        return [_describe(component[index]) for index in range(len(component))]
    try:
        return component.__getstate__()
    except Exception:  # written in Python; tokenizers raises no narrower type
        return "custom"


def _counting(reference: "weakref.ref[Any]", name: str) -> Any:
    def method(*args: Any, **kwargs: Any) -> Any:
        backend: Any = reference()
        try:
            return getattr(type(backend), name)(backend, *args, **kwargs)
        finally:
            backend.hfplug_edits += 1

    return method
