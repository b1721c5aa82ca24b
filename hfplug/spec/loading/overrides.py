"""The changes that transformers' settings make to the pipeline of a tokenizer.json."""

import copy
from typing import NamedTuple

from hfplug.spec.document import FLAGS, STAGES, Json, added_token, components

Token = str | Json  # its text, or the fields of an AddedToken

# In the order in which transformers adds those that the vocabulary lacks.
STANDARD_TOKENS = tuple(
    f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
)
# A setting, and the stage, component and field that it stands for.
OPTIONS = {
    "add_prefix_space": ("pre_tokenizer", "ByteLevel", "add_prefix_space"),
    "do_lower_case": ("normalizer", "BertNormalizer", "lowercase"),
    "strip_accents": ("normalizer", "BertNormalizer", "strip_accents"),
    "tokenize_chinese_chars": ("normalizer", "BertNormalizer", "handle_chinese_chars"),
}


class SpecialTokens(NamedTuple):
    named: dict[str, Token]
    extra: list[Token]


def content_of(token: Token) -> str:
    return token if isinstance(token, str) else str(token["content"])


def with_options(head: Json, options: Json) -> Json:
    head = head | {stage: copy.deepcopy(head[stage]) for stage in STAGES if stage in head}
    for option, value in options.items():
        stage, kind, field = OPTIONS[option]
        for part in components(head.get(stage)):
            if part.get("type") == kind and (value is not None or option == "strip_accents"):
                part[field] = value if value is None else bool(value)
    return head


def with_added_tokens(
    head: Json, listed: dict[int, Json], special: SpecialTokens, rebuilds: bool
) -> list[Json]:
    """The file's "added_tokens", with the flags in `listed` and the tokens that it lacks."""
    stored = head.get("added_tokens", [])
    before = {entry["content"]: entry for entry in stored}
    entries = before.copy()
    named = set(map(content_of, special.named.values()))

    def add(token: Json) -> None:
        entry = _entry(token | {"special": True} if token["content"] in named else token)
        if earlier := entries.get(entry["content"]):
            entry["id"] = earlier["id"]
            # `tokenizers` never makes a special token plain again.
            entry["special"] |= earlier["special"] and not rebuilds
        if entry["content"]:
            entries[entry["content"]] = entry

    for _, token in sorted(listed.items()):
        add(token)
    known = set(entries)
    tokens = [*special.named.values(), *special.extra]
    for at, each in enumerate(tokens):
        if content_of(each) not in known and each not in tokens[:at]:
            add({"content": each, "special": True} if isinstance(each, str) else each)
    return list(stored if entries == before else entries.values())


def changes_ids(head: Json, changed: Json) -> bool:
    """Whether more has changed than which tokens are special, which only decoding sees."""

    def all_plain(head: Json) -> Json:
        added = head.get("added_tokens", ())
        return head | {"added_tokens": [entry | {"special": False} for entry in added]}

    return all_plain(head) != all_plain(changed)


def _entry(token: Json) -> Json:
    flags = {flag: bool(token[flag]) for flag in FLAGS if token.get(flag) is not None}
    flags.setdefault("normalized", not flags.get("special"))
    return added_token(0, token["content"], **flags)
