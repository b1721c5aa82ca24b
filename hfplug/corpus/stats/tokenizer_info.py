"""What statistics keep of their tokenizer, so that they can be saved and shown without it."""

from dataclasses import dataclass, field
from functools import cached_property

from hfplug.core import Core
from hfplug.spec.byte_tokens import BYTE_TOKENS, from_byte_level

_BYTE_TOKENS = frozenset(BYTE_TOKENS)


@dataclass(frozen=True)
class TokenizerInfo:
    name: str = field(default="", compare=False)
    digest: str = ""
    tokens: dict[int, str] = field(default_factory=dict, compare=False, repr=False)
    unknown_id: int | None = None
    byte_fallback: bool = False
    byte_level: bool = False

    @classmethod
    def of(cls, name: str, core: Core) -> "TokenizerInfo":
        known = core.vocabulary
        flags = known.byte_fallback, known.byte_level
        return cls(name, core.source.digest, known.tokens, known.unknown_id, *flags)

    @cached_property
    def fallback_ids(self) -> list[int]:
        """The tokens that stand for one byte of a character that the vocabulary lacks."""
        if not self.byte_fallback:
            return []
        return [token_id for token_id, token in self.tokens.items() if token in _BYTE_TOKENS]

    def text(self, token_id: int) -> str:
        """A token for people to read: a byte-level one is spelled as the text that it covers."""
        token = self.tokens.get(token_id, f"<id {token_id}>")
        if self.byte_level:
            return from_byte_level(token).decode(errors="backslashreplace")
        return token
