"""Normalizers and pre-tokenizers, as primitive steps."""

from base64 import b64decode
from itertools import pairwise

from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec.document import Json
from hfplug.spec.pipeline import (
    TO_BYTES,
    EnsurePrefix,
    MapChars,
    Precompiled,
    Prepend,
    Replace,
    ReplaceChar,
    Split,
    Step,
    Strip,
    UnicodeForm,
)

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
BEHAVIORS = ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")

# The hf: properties are the character tests in the Rust code, which differ from Oniguruma's.
SPLIT_AT_SPACES = Split(r"\p{hf:space}+", "Removed")
WORDS_OR_SIGNS = r"\p{hf:word}+|[^\p{hf:word}\p{hf:space}]+"
PUNCTUATION = r"\p{hf:punctuation}"


def read_normalizer(part: Json | None) -> list[Step]:
    if part is None:
        return []
    match kind := part.get("type"):
        case "Sequence":
            return [step for inner in part["normalizers"] for step in read_normalizer(inner)]
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return [UnicodeForm(compatible="K" in kind, composes=kind.endswith("C"))]
        case "BertNormalizer":
            return _bert_normalizer(part)
        case "Lowercase":
            return [MapChars("lowercase")]
        case "StripAccents":
            return [MapChars("strip_accents")]
        case "Nmt":
            return [MapChars("nmt")]
        case "ByteLevel":
            return [TO_BYTES]
        case "Strip":
            return [Strip(part["strip_left"], part["strip_right"])]
        case "Prepend":
            return [Prepend(part["prepend"])] if part["prepend"] else []
        case "Precompiled":
            return [Precompiled(b64decode(part["precompiled_charsmap"]))]
        case "Replace" if len(part["pattern"].get("String", "")) == 1:
            return [ReplaceChar(part["pattern"]["String"], part["content"])]
        case "Replace":
            return [Replace(_pattern(part), part["content"])]
    raise UnsupportedError(f"the normalizer {kind or 'with no type'}")


def read_pre_tokenizer(part: Json | None) -> list[Step]:
    if part is None:
        return []
    match kind := part.get("type"):
        case "Sequence":
            steps = [step for inner in part["pretokenizers"] for step in read_pre_tokenizer(inner)]
            return steps[:1] + [b for a, b in pairwise(steps) if not _is_idle(b, after=a)]
        case "ByteLevel":
            prefix = [EnsurePrefix(" ")] if part["add_prefix_space"] else []
            split = [Split(GPT2_PATTERN, "Isolated")] if part.get("use_regex", True) else []
            return [*prefix, *split, TO_BYTES]
        case "Metaspace":
            return _metaspace(part)
        case "BertPreTokenizer":
            return [SPLIT_AT_SPACES, Split(PUNCTUATION, "Isolated")]
        case "Whitespace":
            return [Split(WORDS_OR_SIGNS, "Removed", invert=True)]
        case "WhitespaceSplit":
            return [SPLIT_AT_SPACES]
        case "Punctuation":
            return [Split(PUNCTUATION, _one_of(part.get("behavior", "Isolated"), BEHAVIORS))]
        case "Digits":
            behavior = "Isolated" if part["individual_digits"] else "Contiguous"
            return [Split(r"\p{hf:numeric}", behavior)]
        case "CharDelimiterSplit":
            return [Split(_escape(part["delimiter"]), "Removed")]
        case "Split":
            return [Split(_pattern(part), _one_of(part["behavior"], BEHAVIORS), part["invert"])]
    raise UnsupportedError(f"the pre-tokenizer {kind or 'with no type'}")


def _is_idle(step: Step, after: Step) -> bool:
    """T5's Metaspace replaces spaces that have just been removed."""
    return after == SPLIT_AT_SPACES and isinstance(step, ReplaceChar) and step.char == " "


def _bert_normalizer(part: Json) -> list[Step]:
    steps: list[Step] = []
    if part["clean_text"]:
        steps.append(MapChars("bert_clean"))
    if part["handle_chinese_chars"]:
        steps.append(MapChars("bert_chinese"))
    if part["lowercase"] if part.get("strip_accents") is None else part["strip_accents"]:
        steps += [UnicodeForm(compatible=False, composes=False), MapChars("bert_accents")]
    if part["lowercase"]:
        steps.append(MapChars("lowercase"))
    return steps


def _metaspace(part: Json) -> list[Step]:
    marker = part["replacement"]
    scheme = _one_of(part.get("prepend_scheme", "always"), ("always", "first", "never"))
    if part.get("add_prefix_space") is False and scheme != "never":
        raise TokenizerFileError("Metaspace's add_prefix_space contradicts its prepend_scheme")
    steps: list[Step] = [ReplaceChar(" ", marker)]
    if scheme != "never":
        steps.append(EnsurePrefix(marker, first_only=scheme == "first"))
    if part.get("split") is not False:
        steps.append(Split(_escape(marker), "MergedWithNext"))
    return steps


def _pattern(part: Json) -> str:
    pattern: dict[str, str] = part["pattern"]
    return pattern["Regex"] if "Regex" in pattern else _escape(pattern["String"])


def _escape(text: str) -> str:
    return "".join(rf"\x{{{ord(char):X}}}" for char in text)


def _one_of(value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise TokenizerFileError(f"{value!r} is none of {', '.join(choices)}")
    return value
