"""On a version that is newer than we know, compare a few calls before trusting the hook."""

import re
import warnings
from functools import cache
from typing import Any

import tokenizers
import transformers

from hfplug.errors import FallbackWarning, UnsupportedError
from hfplug.integrations.transformers.hook import EncodeHook
from hfplug.integrations.transformers.internals import ENCODE
from hfplug.postprocess.encodings import LazyEncoding

NEWEST_KNOWN = {transformers: (5, 27), tokenizers: (0, 23)}

_TEXTS = ["a b <x>c  ab", "é b"]
_ALL_COLUMNS = {
    f"return_{name}": True
    for name in ("token_type_ids", "special_tokens_mask", "offsets_mapping", "length")
}
_CALLS: list[tuple[tuple[Any, ...], dict[str, Any]]] = [
    ((_TEXTS[0],), {}),
    ((_TEXTS[0], ""), {"add_special_tokens": False, "split_special_tokens": True}),
    ((_TEXTS, _TEXTS), {"truncation": True, "max_length": 8, "padding": True, **_ALL_COLUMNS}),
    ((_TEXTS,), {"max_length": 5, "stride": 1, "return_overflowing_tokens": True}),
    ((_TEXTS,), {"padding": "max_length", "max_length": 9, "padding_side": "left"}),
    ((_TEXTS,), {"is_split_into_words": True, **_ALL_COLUMNS}),
]


def check_versions() -> None:
    newer = [
        f"{library.__name__} {library.__version__}"
        for library, known in NEWEST_KNOWN.items()
        if tuple(map(int, re.findall(r"\d+", library.__version__)[:2])) > known
    ]
    if newer and not hook_agrees():
        raise UnsupportedError(f"{' with '.join(newer)}, which needs a newer hfplug")


@cache
def hook_agrees() -> bool:
    try:
        original, hooked = _small_tokenizer(), _small_tokenizer()
        vars(hooked)[ENCODE] = EncodeHook(hooked, 1).encode
        with warnings.catch_warnings(action="error", category=FallbackWarning):
            for _ in range(2):
                for args, kwargs in _CALLS:
                    ours, theirs = hooked(*args, **kwargs), original(*args, **kwargs)
                    if not isinstance(ours[0], LazyEncoding) or _shown(ours) != _shown(theirs):
                        return False
                for tokenizer in (original, hooked):  # the hook must notice this
                    tokenizer.add_tokens(["ab"])
    except Exception:  # an unknown version may fail in any way
        return False
    return True


def _small_tokenizer() -> Any:
    vocab = {token: id for id, token in enumerate(["?", "[", "]", "a", "b", "##b"])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.BertProcessing(("]", 2), ("[", 1))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<x>")


def _shown(result: Any) -> Any:
    row = result[0]
    return list(result.items()), result.tokens(), result.word_ids(), row.offsets, row.type_ids
