"""How many bytes of text each id stands for. Their sums are offsets, at almost no cost.

A width is a lower bound: an unknown token, or one that swallows spaces, stands for more. So where
a row's widths add up to its size, each one is exact. That holds only for pipelines that never add
or rewrite text, and so the others have no table.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hfplug.arrays.flat import Int32s
from hfplug.spec.byte_tokens import BYTE_TOKENS
from hfplug.spec.document import Json, components, is_byte_level, parse_without_merges
from hfplug.spec.source import Source
from hfplug.spec.vocabulary import added_ids

_SPACE = "▁"


class Widths(NamedTuple):
    of_id: Int32s
    composes: bool  # they hold only for text that NFC leaves as it is


@lru_cache(maxsize=4)
def token_widths(source: Source) -> Widths | None:
    document = parse_without_merges(source.text)
    model, byte_level = document["model"], is_byte_level(document)
    steps = components(document.get("normalizer")) + components(document.get("pre_tokenizer"))
    kinds = [step.get("type") for step in steps]
    is_plain_bpe = "merges" in model and not (
        model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    )
    trims = any(step.get("trim_offsets") for step in components(document.get("post_processor")))
    if trims or not is_plain_bpe or kinds.count("ByteLevel") > 1:
        return None
    if not all(_keeps_text(step, byte_level) for step in steps):
        return None

    vocab = model["vocab"]
    added = added_ids(source, document.get("added_tokens", []), vocab, len(vocab))
    widths = np.zeros(max([*vocab.values(), *added.values()], default=0) + 1, np.int32)
    widths[list(vocab.values())] = list(map(len if byte_level else _width, vocab))
    for token, id in added.items():
        widths[id] = min(_width(token), widths[id] or _width(token))
    if model.get("byte_fallback"):
        widths[[vocab[token] for token in BYTE_TOKENS if token in vocab]] = 1
    if (unknown := model.get("unk_token")) in vocab:
        widths[vocab[unknown]] = 0
    return Widths(widths, "NFC" in kinds)


def _width(token: str) -> int:
    return len(token.replace(_SPACE, " ").encode())


def _keeps_text(step: Json, byte_level: bool) -> bool:
    match step:
        case {"type": "NFC" | "Split" | "Digits"} | {
            "type": "ByteLevel",
            "add_prefix_space": False,
        }:
            return True
        case {"type": "Replace", "pattern": {"String": " "}, "content": space}:
            return space == _SPACE and not byte_level
        case {"type": "Metaspace", "prepend_scheme": "never", "replacement": space}:
            return space == _SPACE and not byte_level
    return False
