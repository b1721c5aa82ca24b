"""All of a BPE tokenizer but its vocabulary and merges."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from hfplug.core import Core
from hfplug.spec.byte_tokens import BYTE_ALPHABET, BYTE_TOKENS
from hfplug.spec.document import STAGES, Json, added_token, components, compose, is_byte_level
from hfplug.spec.loading.config import Config
from hfplug.spec.source import Source

_MODEL_DEFAULTS = {
    "type": "BPE",
    "dropout": None,
    "unk_token": None,
    "continuing_subword_prefix": None,
    "end_of_word_suffix": None,
    "fuse_unk": False,
    "byte_fallback": False,
    "ignore_merges": False,
}
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_GPT2_STAGES = {
    "normalizer": None,
    "pre_tokenizer": _BYTE_LEVEL | {"trim_offsets": True},
    "post_processor": _BYTE_LEVEL | {"trim_offsets": False},
    "decoder": _BYTE_LEVEL | {"trim_offsets": True},
}


@dataclass(frozen=True)
class Template:
    """Parts of a tokenizer.json. `specials` holds entries of "added_tokens" by their content."""

    stages: Json
    model: Json
    specials: dict[str, Json]
    config: Config

    @classmethod
    def of(cls, like: Core | None, special_tokens: Iterable[str]) -> "Template":
        """GPT-2's pipeline or that of `like`, whose special tokens come before the others."""
        given = {token: added_token(0, token, special=True) for token in _checked(special_tokens)}
        if like is None:
            return cls(_GPT2_STAGES, _MODEL_DEFAULTS, given, {})
        document = like.original_source.bpe_document("like=")
        stages = {name: document.get(name) for name in STAGES}
        model = {key: document["model"].get(key, usual) for key, usual in _MODEL_DEFAULTS.items()}
        specials = {
            token["content"]: added_token(**token)
            for token in document.get("added_tokens", ())
            if token["special"]
        }
        # These must have an id, whether or not the file marks them as special.
        named = [str(token) for key, token in like.config.items() if key.endswith("_token")]
        inserted = [token for token, _, _ in _inserted_tokens(stages["post_processor"])]
        for token in filter(None, [model["unk_token"], *inserted, *named, *given]):
            specials.setdefault(token, added_token(0, token, special=True))
        return cls(stages, model, specials, like.config.copy())

    def reserved_tokens(self) -> list[str]:
        """The tokens that come before the alphabet."""
        return [*self.specials, *(BYTE_TOKENS if self.model["byte_fallback"] else ())]

    def initial_alphabet(self) -> str:
        """The letters that get an id even if the text lacks them."""
        return BYTE_ALPHABET if is_byte_level(self.stages) else ""

    def splitter(self) -> Source:
        """The pipeline with no vocabulary, which is enough to find words.

        Its model takes whole words. With BPE, a safe cut could fall inside one.
        """
        model = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
        return Source(compose([], self.stages | {"post_processor": None}, model))

    def filled(self, vocab: dict[str, int], merges: list[tuple[str, str]]) -> Source:
        stages = copy.deepcopy(self.stages)
        for token, ids, at in _inserted_tokens(stages["post_processor"]):
            ids[at] = vocab[token]
        added = [entry | {"id": vocab[token]} for token, entry in self.specials.items()]
        return Source(compose(added, stages, self.model | {"vocab": vocab, "merges": merges}))


def _inserted_tokens(post_processor: Any) -> Iterator[tuple[str, list[Any], int]]:
    """Each token that a post-processor inserts, with the list and index that hold its id."""
    for step in components(post_processor):
        for name in ("cls", "sep"):
            if name in step:
                yield step[name][0], step[name], 1
        for entry in step.get("special_tokens", {}).values():
            for at, token in enumerate(entry["tokens"]):
                yield token, entry["ids"], at


def _checked(special_tokens: Any) -> list[str]:
    if isinstance(special_tokens, str):
        raise TypeError(f"special_tokens is a list: pass [{special_tokens!r}].")
    tokens = list(special_tokens or ())
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError(f"A special token must be a str, not {type(token).__name__}.")
        if not token:
            raise ValueError("A special token is empty. Give its text, or leave it out.")
    return tokens
