"""A pipeline in the engine's own terms: a few primitive steps, a model and a post-processor."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AddedToken:
    id: int
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    ignored: bool  # a special token under `split_special_tokens`: it is found, and left as text


@dataclass(frozen=True)
class AddedTokens:
    """Split off these tokens. Their own text first goes through `normalizers`."""

    tokens: tuple[AddedToken, ...]
    normalizers: tuple["Step", ...] = ()


@dataclass(frozen=True)
class MapChars:
    """Replace each character by a string, after the mapping of this name."""

    name: str


@dataclass(frozen=True)
class ReplaceChar:
    char: str
    content: str


@dataclass(frozen=True)
class Replace:
    pattern: str
    content: str


@dataclass(frozen=True)
class UnicodeForm:
    compatible: bool
    composes: bool


@dataclass(frozen=True)
class Precompiled:
    charsmap: bytes


@dataclass(frozen=True)
class Strip:
    left: bool
    right: bool


@dataclass(frozen=True)
class Prepend:
    content: str


@dataclass(frozen=True)
class EnsurePrefix:
    char: str
    first_only: bool = False


@dataclass(frozen=True)
class Split:
    pattern: str
    behavior: str
    invert: bool = False


Step = (
    AddedTokens
    | MapChars
    | ReplaceChar
    | Replace
    | UnicodeForm
    | Precompiled
    | Strip
    | Prepend
    | EnsurePrefix
    | Split
)
TO_BYTES = MapChars("byte_level")


@dataclass(frozen=True)
class Bpe:
    vocab: dict[str, int]
    merges: list[str] | list[list[str]]  # "left right", or [left, right]
    unknown: str | None
    prefix: str
    suffix: str
    fuse_unknown: bool
    byte_fallback: bool
    ignore_merges: bool
    greedy: bool


@dataclass(frozen=True)
class WordPiece:
    vocab: dict[str, int]
    unknown: str
    prefix: str
    longest_word: int


@dataclass(frozen=True)
class WordLevel:
    vocab: dict[str, int]
    unknown: str


@dataclass(frozen=True)
class Unigram:
    vocab: dict[str, int]
    scores: list[float]
    unknown_id: int | None
    byte_fallback: bool


Model = Bpe | WordPiece | WordLevel | Unigram


@dataclass(frozen=True)
class PostProcessor:
    """The ids around a single text, and the whole description for pairs and offsets."""

    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    description: dict[str, Any] | None


@dataclass(frozen=True)
class Pipeline:
    steps: tuple[Step, ...]
    model: Model
    post_processor: PostProcessor
