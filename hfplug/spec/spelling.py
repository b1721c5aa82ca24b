"""How a tokenizer.json spells a BPE pipeline."""

import json
from typing import Any

from hfplug.spec.source import Source


def bpe_description(source: Source, needed_by: str) -> dict[str, Any]:
    """The parsed tokenizer.json of what must be a BPE tokenizer."""
    described: dict[str, Any] = json.loads(source.text)
    if "merges" not in described["model"]:  # older files do not name the model's type
        kind = type(source.reference().model).__name__
        raise ValueError(f"{needed_by} needs a BPE tokenizer, but this one's model is {kind}.")
    return described


def steps_of(stage: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The components of a normalizer, pre-tokenizer or post-processor, out of any sequences."""
    if stage is None:
        return []
    for key in ("normalizers", "pretokenizers", "processors"):
        if key in stage:
            return [step for inner in stage[key] for step in steps_of(inner)]
    return [stage]


def is_byte_level(stages: dict[str, Any]) -> bool:
    """Whether the model is given one letter for each byte of the text."""
    steps = steps_of(stages.get("normalizer")) + steps_of(stages.get("pre_tokenizer"))
    return any(step["type"] == "ByteLevel" for step in steps)
