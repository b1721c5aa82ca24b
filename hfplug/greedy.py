"""Longest-match encoding over a BPE vocabulary.

To be lossless, every id must stand for one string of bytes, and must be matched only by those.
So the vocabulary is respelled as a byte-level one: a literal "▁" or "<0x41>" in a text then
cannot pass for a space or an "A". Special tokens are left out, and no text can produce them.
"""

import json
from typing import Any, NoReturn

from hfplug.core import Core
from hfplug.spec.loading.config import Config
from hfplug.spec.source import Source
from hfplug.spec.spelling import bpe_description, is_byte_level, steps_of
from hfplug.tables.unicode import BYTE_ALPHABET, BYTE_TOKENS

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
_LETTERS = frozenset(BYTE_ALPHABET)
_TO_BYTES = {ord(letter): byte for byte, letter in enumerate(BYTE_ALPHABET)}
_PLAIN_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}
_EXACT_MATCH = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
_NO_REFERENCE = (
    "`tokenizers` has no greedy encoding, so it can neither check these ids nor stand in for them. "
    "Use the original tokenizer here."
)


class GreedyCore(Core):
    """The core of `Tokenizer.greedy`. `original` describes the BPE tokenizer that it came from."""

    is_greedy = True

    def __init__(self, original: Source, config: Config, workers: int | None = None) -> None:
        described = bpe_description(original, "greedy()")
        self.reference = _Spellings(described, original.reference())
        # Strict, because the fallback would give BPE's ids.
        super().__init__(_greedy_source(described, self.reference), config, workers, strict=True)
        self.original_source = original


class _GreedySource(Source):
    """`tokenizers` would ignore its "greedy" key, so no fallback may be built from it."""

    def reference(self) -> NoReturn:
        raise ValueError(_NO_REFERENCE)

    def __reduce__(self) -> tuple[Any, ...]:
        return _GreedySource, super().__reduce__()[1]


class _Spellings:
    """The bytes of each id. It stands in for the `tokenizers` tokenizer, but does not encode."""

    def __init__(self, described: dict[str, Any], reference: Any) -> None:
        model = described["model"]
        if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
            raise _not_lossless("its tokens mark the edges of words instead of keeping spaces")
        self._reference = reference
        self.added = reference.get_added_tokens_decoder()
        self.special = {at for at, token in self.added.items() if token.special}
        self.byte_level = is_byte_level(described)
        self.bytes_of = {at: token.content.encode() for at, token in self.added.items()}
        self.matched: dict[bytes, int] = {}

        fallback = model.get("byte_fallback") and not self.byte_level
        bytes_named = {name: bytes([at]) for at, name in enumerate(BYTE_TOKENS) if fallback}
        # An ordinary token comes later, and wins over the fallback token for the same byte.
        for token in sorted(model["vocab"], key=lambda token: token not in bytes_named):
            at = model["vocab"][token]
            if token in bytes_named:
                self.special.discard(at)
            if at not in self.special:
                self.bytes_of[at] = bytes_named.get(token) or self._spelled(token)
                self.matched[self.bytes_of[at]] = at
        self.matched.pop(b"", None)
        if missing := [byte for byte in _UTF8_BYTES if bytes([byte]) not in self.matched]:
            raise _not_lossless(
                f"it has no token for {len(missing)} of the bytes of UTF-8, "
                f"such as 0x{missing[0]:02X}"
            )

    def _spelled(self, token: str) -> bytes:
        if not self.byte_level:
            return token.replace("▁", " ").encode()
        if _LETTERS.issuperset(token):
            return token.translate(_TO_BYTES).encode("latin-1")
        return token.encode()

    def decode(self, ids: list[int], skip_special_tokens: bool = True) -> str:
        self._reference.decode([at for at in ids if at not in self.bytes_of])  # for its errors
        kept = (at for at in ids if not (skip_special_tokens and at in self.special))
        return b"".join(self.bytes_of.get(at, b"") for at in kept).decode("utf-8", "replace")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("encode"):
            raise ValueError(_NO_REFERENCE)
        return getattr(self._reference, name)


def _not_lossless(cause: str) -> ValueError:
    return ValueError(
        f"greedy() cannot be lossless with this vocabulary: {cause}. Use a tokenizer that has "
        "every byte, such as one from train_bpe."
    )


def _greedy_source(described: dict[str, Any], vocabulary: _Spellings) -> Source:
    added = [
        {"id": at, "content": token.content, **_EXACT_MATCH}
        for at, token in sorted(vocabulary.added.items())
        if not token.special and vocabulary.bytes_of[at] == token.content.encode()
    ]
    vocab = {
        spelled.decode("latin-1").translate(BYTE_ALPHABET): at
        for spelled, at in vocabulary.matched.items()
    }
    greedy = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": None,
        "pre_tokenizer": _lossless_splits(described)
        if vocabulary.byte_level
        else _PLAIN_BYTE_LEVEL,
        "post_processor": described.get("post_processor"),
        "decoder": _PLAIN_BYTE_LEVEL,
        "model": {"type": "BPE", "greedy": True, "vocab": vocab, "merges": []},
    }
    # Live, so that added tokens keep their ids although the special ones have left gaps.
    text = json.dumps(greedy, ensure_ascii=False).encode()
    return _GreedySource(text, live=True, split_special_tokens=True)


def _lossless_splits(described: dict[str, Any]) -> dict[str, Any]:
    """The pre-tokenizer, less whatever adds or removes text."""
    kept = []
    for step in steps_of(described.get("pre_tokenizer")):
        if step["type"] == "ByteLevel":
            kept.append(step | {"add_prefix_space": False})
        elif (
            step["type"] in ("Split", "Digits", "Punctuation") and step.get("behavior") != "Removed"
        ):
            kept.append(step)
    if all(step["type"] != "ByteLevel" for step in kept):  # it was the normalizer
        kept.append(_PLAIN_BYTE_LEVEL)
    return {"type": "Sequence", "pretokenizers": kept}
