"""What statistics keep of their tokenizer, so that they can be saved and shown without it."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hfplug.arrays.flat import RowTemplate
from hfplug.core import Core
from hfplug.tables.unicode import BYTE_ALPHABET, BYTE_TOKENS

_BYTE_TOKENS = frozenset(BYTE_TOKENS)
_FROM_BYTE_LEVEL = {ord(character): byte for byte, character in enumerate(BYTE_ALPHABET)}


@dataclass(frozen=True)
class Vocabulary:
    name: str = field(default="", compare=False)
    digest: str = ""
    tokens: dict[int, str] = field(default_factory=dict, compare=False, repr=False)
    unknown_id: int | None = None
    byte_fallback: bool = False
    byte_level: bool = False

    @classmethod
    def of(cls, name: str, core: Core) -> "Vocabulary":
        source = core.original_source
        text = source.text.decode()
        vocab = _member(text, "vocab", "[{")
        if isinstance(vocab, list):
            tokens = {index: entry[0] for index, entry in enumerate(vocab)}
            ids = {token: index for index, token in tokens.items()}
            unknown_id = _member(text, "unk_id", "0123456789n")
        else:
            ids, tokens = vocab, dict(zip(vocab.values(), vocab, strict=True))
            unknown_id = ids.get(_member(text, "unk_token", '"n'))
        next_id = len(vocab)
        for added in _member(text, "added_tokens", "[") or ():
            # From a file, `tokenizers` gives a new token the next id, whatever is written there.
            token_id = added["id"] if source.live else ids.setdefault(added["content"], next_id)
            tokens[token_id] = added["content"]
            next_id = max(next_id, token_id + 1)
        byte_level = '"ByteLevel"' in json.dumps(_member(text, "pre_tokenizer", "{n"))
        byte_fallback = bool(_member(text, "byte_fallback", "tf"))
        return cls(name, core.source.digest, tokens, unknown_id, byte_fallback, byte_level)

    def id_limit(self, row_template: RowTemplate) -> int:
        """One more than the largest id. A vocabulary may have gaps, so its length will not do."""
        return max([max(self.tokens, default=0), *row_template.prefix, *row_template.suffix]) + 1

    @cached_property
    def fallback_ids(self) -> list[int]:
        """The tokens that stand for one byte of a character that the vocabulary lacks."""
        if not self.byte_fallback:
            return []
        return [token_id for token_id, token in self.tokens.items() if token in _BYTE_TOKENS]

    def text(self, token_id: int) -> str:
        """A token for people to read: a byte-level one is spelled as the text that it covers."""
        token = self.tokens.get(token_id, f"<id {token_id}>")
        raw = token.translate(_FROM_BYTE_LEVEL)
        if self.byte_level and max(raw, default="") <= "\xff":
            return raw.encode("latin-1").decode(errors="backslashreplace")
        return token


def _member(text: str, key: str, openings: str) -> Any:
    """The first value of `key` that starts with one of `openings`.

    Parsing a whole tokenizer.json, merges and all, takes as long as measuring 200 MB of text.
    """
    found = re.search(rf'"{key}"(?<!\\"{key}")\s*:\s*(?=[{re.escape(openings)}])', text)
    return json.JSONDecoder().raw_decode(text, found.end())[0] if found else None
