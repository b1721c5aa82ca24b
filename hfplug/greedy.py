"""Longest-match encoding over a BPE vocabulary.

To be lossless, every id must stand for one string of bytes, and must be matched only by those.
So the vocabulary is respelled as a byte-level one: a literal "▁" or "<0x41>" in a text then
cannot pass for a space or an "A". Special tokens are left out, and no text can produce them.
"""

from typing import Any, NoReturn

from hfplug.core import Core
from hfplug.spec.byte_tokens import BYTE_TOKENS, UTF8_BYTES, from_byte_level, to_byte_level
from hfplug.spec.document import Json, added_token, byte_level, components, compose, is_byte_level
from hfplug.spec.loading.config import Config
from hfplug.spec.source import Source

_NO_REFERENCE = (
    "`tokenizers` has no greedy encoding, so it can neither check these ids nor stand in for them. "
    "Use the original tokenizer here."
)


class GreedyCore(Core):
    """The core of `Tokenizer.greedy`. `original` describes the BPE tokenizer that it came from."""

    is_greedy = True

    def __init__(self, original: Source, config: Config, workers: int | None = None) -> None:
        document = original.bpe_document("greedy()")
        self.reference = _Spellings(document, original.reference())
        # Strict, because the fallback would give BPE's ids.
        super().__init__(_greedy_source(document, self.reference), config, workers, strict=True)
        self.original_source = original


class _GreedySource(Source):
    """`tokenizers` would ignore its "greedy" key, so no fallback may be built from it."""

    follows_tokenizers = False

    def reference(self) -> NoReturn:
        raise ValueError(_NO_REFERENCE)


class _Spellings:
    """The bytes of each id. It stands in for the `tokenizers` tokenizer, but does not encode."""

    def __init__(self, document: Json, reference: Any) -> None:
        model = document["model"]
        if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
            raise _not_lossless("its tokens mark the edges of words instead of keeping spaces")
        self._reference = reference
        self.added = reference.get_added_tokens_decoder()
        self.special = {at for at, token in self.added.items() if token.special}
        self.byte_level = is_byte_level(document)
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
        if missing := [byte for byte in UTF8_BYTES if bytes([byte]) not in self.matched]:
            raise _not_lossless(
                f"it has no token for {len(missing)} of the bytes of UTF-8, "
                f"such as 0x{missing[0]:02X}"
            )

    def _spelled(self, token: str) -> bytes:
        return from_byte_level(token) if self.byte_level else token.replace("▁", " ").encode()

    def decode(self, ids: list[int], skip_special_tokens: bool = True) -> str:
        self._reference.decode([at for at in ids if at not in self.bytes_of])  # for its errors
        kept = (at for at in ids if not (skip_special_tokens and at in self.special))
        return b"".join(self.bytes_of.get(at, b"") for at in kept).decode("utf-8", "replace")

    def decode_batch(self, rows: list[list[int]], skip_special_tokens: bool = True) -> list[str]:
        return [self.decode(row, skip_special_tokens) for row in rows]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("encode"):
            raise ValueError(_NO_REFERENCE)
        return getattr(self._reference, name)


def _not_lossless(cause: str) -> ValueError:
    return ValueError(
        f"greedy() cannot be lossless with this vocabulary: {cause}. Use a tokenizer that has "
        "every byte, such as one from train_bpe."
    )


def _greedy_source(document: Json, spellings: _Spellings) -> Source:
    added = [
        added_token(at, token.content)
        for at, token in sorted(spellings.added.items())
        if not token.special and spellings.bytes_of[at] == token.content.encode()
    ]
    vocab = {to_byte_level(spelled): at for spelled, at in spellings.matched.items()}
    stages = {
        "pre_tokenizer": _lossless_splits(document) if spellings.byte_level else byte_level(),
        "post_processor": document.get("post_processor"),
        "decoder": byte_level(),
    }
    text = compose(added, stages, {"type": "BPE", "greedy": True, "vocab": vocab, "merges": []})
    # Live, so that added tokens keep their ids although the special ones have left gaps.
    return _GreedySource(text, live=True, split_special_tokens=True)


def _lossless_splits(document: Json) -> Json:
    """The pre-tokenizer, less whatever adds or removes text."""
    kept = []
    for step in components(document.get("pre_tokenizer")):
        if step["type"] == "ByteLevel":
            kept.append(step | {"add_prefix_space": False})
        elif (
            step["type"] in ("Split", "Digits", "Punctuation") and step.get("behavior") != "Removed"
        ):
            kept.append(step)
    if all(step["type"] != "ByteLevel" for step in kept):  # it was the normalizer
        kept.append(byte_level())
    return {"type": "Sequence", "pretokenizers": kept}
