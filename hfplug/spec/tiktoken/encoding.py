"""The vocabulary, merges and special tokens of an encoding."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from hfplug.errors import UnsupportedError
from hfplug.inputs.containers import is_instance
from hfplug.spec.byte_tokens import UTF8_BYTES, from_byte_level, to_byte_level
from hfplug.spec.document import Json, added_token, byte_level, compose, parse_without_merges
from hfplug.spec.loading.config import Config, make_config
from hfplug.spec.source import Source
from hfplug.spec.tiktoken.patterns import translate

_END_OF_TEXT = "<|endoftext|>"
_NEVER = 1 << 62  # the rank of bytes that are no token


@dataclass(frozen=True)
class TiktokenSource(Source):
    """Its ids are checked against tiktoken, for which it keeps the pattern as it was written."""

    pattern: str = ""

    follows_tokenizers = False

    def expected_ids(self, texts: list[str]) -> list[list[int]]:
        if self.split_special_tokens:
            return [self.encoding.encode_ordinary(text) for text in texts]
        return [self.encoding.encode(text, allowed_special="all") for text in texts]

    @cached_property
    def encoding(self) -> Any:
        from tiktoken import Encoding

        document = parse_without_merges(self.text)
        special = {token["content"]: token["id"] for token in document["added_tokens"]}
        taken = set(special.items())
        vocab = document["model"]["vocab"].items()
        ranks = {from_byte_level(token): id for token, id in vocab if (token, id) not in taken}
        return Encoding("", pat_str=self.pattern, mergeable_ranks=ranks, special_tokens=special)


def describe_encoding(encoding: Any, split_special_tokens: bool) -> tuple[Source, Config]:
    if isinstance(encoding, str):
        encoding = _by_name(encoding)
    if not is_instance(encoding, "tiktoken", "Encoding"):
        raise TypeError(
            "Expected a tiktoken.Encoding or its name, such as 'o200k_base', but got "
            f"{type(encoding).__name__}."
        )
    named = {"eos_token": _END_OF_TEXT} if _END_OF_TEXT in encoding.special_tokens_set else {}
    source = replace(_convert(encoding), split_special_tokens=bool(split_special_tokens))
    return source, make_config({}, named, [])


def _by_name(name: str) -> Any:
    try:
        import tiktoken
    except ImportError:
        raise ImportError(f"The encoding {name} needs tiktoken: pip install tiktoken") from None
    return tiktoken.get_encoding(name)


@lru_cache(maxsize=2)
def _convert(encoding: Any) -> TiktokenSource:
    # tiktoken's README gives these three as the way to build on an encoding.
    pattern, ranks = encoding._pat_str, encoding._mergeable_ranks  # noqa: SLF001
    special = encoding._special_tokens  # noqa: SLF001
    if missing := [byte for byte in UTF8_BYTES if bytes([byte]) not in ranks]:
        raise UnsupportedError(
            f"The encoding {encoding.name!r} has no token for the byte 0x{missing[0]:02X}, so "
            "tiktoken fails on some texts. Add a token for each byte."
        )
    vocab = {to_byte_level(token): ranks[token] for token in sorted(ranks, key=ranks.get)}
    splits = [_last_merge(token, vocab) for token in vocab if len(token) > 1]
    merges = list(filter(None, splits))
    # tiktoken first looks a whole piece up, which matters only if merges cannot make some token.
    ignore_merges = len(merges) < len(splits)
    if not ignore_merges:  # then no text can reach them there, and a saved file keeps their ids
        taken = set(ranks.values())
        by_id = {id: token for token, id in special.items() if id not in taken}
        vocab |= {token: id for id, token in by_id.items() if token not in vocab}
    added = [added_token(id, token, special=True) for token, id in special.items()]
    # tiktoken drops whatever the pattern does not match.
    split = {"type": "Split", "pattern": {"Regex": translate(pattern)}, "behavior": "Removed"}
    pre_tokenizers = [split | {"invert": True}, byte_level()]
    stages = {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": pre_tokenizers},
        "decoder": byte_level(),
    }
    model = {"type": "BPE", "ignore_merges": ignore_merges, "vocab": vocab, "merges": merges}
    source = TiktokenSource(compose(added, stages, model), live=True, pattern=pattern)
    # ByteLevel would decode the "é" of a special token as one byte, so such a token is respelled.
    if respelled := [_respelling(token) for token in special if not token.isascii()]:
        stages["decoder"] = {"type": "Sequence", "decoders": [*respelled, byte_level()]}
        return replace(source, text=compose(added, stages, model), file_digest=source.digest)
    return source


def _respelling(token: str) -> Json:
    whole = "".join(f"\\x{{{ord(character):x}}}" for character in token)
    pattern = {"Regex": rf"\A{whole}\z"}
    return {"type": "Replace", "pattern": pattern, "content": to_byte_level(token.encode())}


def _last_merge(token: str, ranks: dict[str, int]) -> tuple[str, ...] | None:
    """The two halves from which tiktoken makes `token`, if it ever does.

    It joins the neighbours whose joined bytes rank lowest, the leftmost on a tie. Wherever a token
    forms, no join has crossed its edges, so its bytes went through the same joins as they do alone.
    One merge for each token, in the order of ranks, therefore makes BPE do the same.
    """
    parts = list(token)
    joined = [ranks.get(left + right, _NEVER) for left, right in pairwise(parts)]
    while len(parts) > 2:
        if (lowest := min(joined)) == _NEVER:
            return None
        at = joined.index(lowest)
        parts[at] += parts.pop(at + 1)
        del joined[at]
        if at:
            joined[at - 1] = ranks.get(parts[at - 1] + parts[at], _NEVER)
        if at < len(joined):
            joined[at] = ranks.get(parts[at] + parts[at + 1], _NEVER)
    return tuple(parts)
