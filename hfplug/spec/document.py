"""The one place that parses and writes the JSON of a tokenizer.json.

Parsing a large model takes seconds, most of them for its merges. `tokenizers` writes the model
last and the merges last in it, so a reader who needs less can stop early.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hfplug.errors import TokenizerFileError, UnsupportedError

Json = dict[str, Any]

STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")  # of an added token
_HEAD = {"truncation", "padding", "added_tokens", *STAGES}
_MODEL = re.compile(rb'"model"\s*:\s*\{')
_MERGES = re.compile(rb'"merges"\s*:\s*\[')
_VOCAB = re.compile(rb'"vocab"\s*:\s*[\[{]')
_SAVE_AGAIN = "download or save it again"


@contextmanager
def damage_explained() -> Iterator[None]:
    """Turn the errors that a file of the wrong shape causes into one that says so."""
    try:
        yield
    except (TokenizerFileError, UnsupportedError):
        raise
    except json.JSONDecodeError as error:
        raise TokenizerFileError(f"it is not valid JSON ({error}): {_SAVE_AGAIN}") from None
    except KeyError as error:
        raise TokenizerFileError(f"it lacks the field {error}: {_SAVE_AGAIN}") from None
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        raise TokenizerFileError(f"it is not a tokenizer.json ({error}): {_SAVE_AGAIN}") from None


def parse(text: bytes) -> Json:
    document: Json = json.loads(text)
    return document


def parse_head(text: bytes) -> Json:
    """All but the model."""
    head = _parse_before(text, _MODEL, b'"model":null}') or parse(text)
    return {key: value for key, value in head.items() if key != "model"}


def parse_without_merges(text: bytes) -> Json:
    ends_with_a_list = b"".join(text[-64:].split()).endswith(b"]}}")
    document = ends_with_a_list and _parse_before(text, _MERGES, b'"merges":[]}}')
    return document if document and "vocab" in document.get("model", ()) else parse(text)


def parse_model_options(text: bytes) -> Json:
    """The model's type and options, without its vocabulary and merges."""
    model = (_parse_before(text, _VOCAB, b'"vocab":null}}') or {}).get("model", {})
    if "type" not in model:  # older files tell it only by their other fields
        model = parse_without_merges(text)["model"]
        kind = "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
        model = {"type": "BPE" if "merges" in model else kind} | model
    return {key: value for key, value in model.items() if key not in ("vocab", "merges")}


def _parse_before(text: bytes, key: re.Pattern[bytes], closing: bytes) -> Json | None:
    """The document cut off at `key`, or None if it is in another order and that would lose more."""
    if not (found := key.search(text)):
        return None
    try:
        document = parse(text[: found.start()] + closing)
    except ValueError:
        return None
    return document if document.keys() >= _HEAD else None


def with_head(text: bytes, changes: Json) -> bytes:
    """`text` with other values beside its model. The model's own bytes stay, scores and all."""
    if _parse_before(text, _MODEL, b'"model":null}') and (model := _MODEL.search(text)):
        return dump(parse_head(text) | changes)[:-1] + b"," + text[model.start() :]
    return dump(parse(text) | changes)


def dump(document: Json) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def compose(added_tokens: list[Json], stages: Json, model: Json) -> bytes:
    """A new tokenizer.json. Output folders store its digest, so its spacing must not change."""
    head = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added_tokens}
    head |= {name: stages.get(name) for name in STAGES}
    return json.dumps(head | {"model": model}, ensure_ascii=False).encode()


def added_token(id: int, content: str, **flags: bool) -> Json:
    """An entry of "added_tokens". A flag is false unless it is given."""
    return {"id": id, "content": content} | {name: flags.get(name, False) for name in FLAGS}


def byte_level(*, trim_offsets: bool = False, use_regex: bool = False) -> Json:
    """A ByteLevel component that adds no space."""
    flags = {"add_prefix_space": False, "trim_offsets": trim_offsets, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


def components(stage: Json | None) -> list[Json]:
    """The components of a normalizer, pre-tokenizer or post-processor, out of any sequences."""
    if stage is None:
        return []
    for key in ("normalizers", "pretokenizers", "processors"):
        if key in stage:
            return [part for inner in stage[key] for part in components(inner)]
    return [stage]


def is_byte_level(stages: Json) -> bool:
    """Whether the model is given one letter for each byte of the text."""
    parts = components(stages.get("normalizer")) + components(stages.get("pre_tokenizer"))
    return any(part.get("type") == "ByteLevel" for part in parts)
