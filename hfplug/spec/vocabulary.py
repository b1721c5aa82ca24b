"""A tokenizer's tokens and their ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hfplug.spec.document import Json, is_byte_level, parse_without_merges
from hfplug.spec.source import Source


@dataclass(frozen=True)
class Vocabulary:
    """The model's tokens and the added ones, as `token_to_id` and `id_to_token` give them."""

    ids: dict[str, int] = field(repr=False)
    tokens: dict[int, str] = field(repr=False)
    unknown_id: int | None
    byte_fallback: bool
    byte_level: bool


def read_vocabulary(source: Source) -> Vocabulary:
    document = parse_without_merges(source.text)
    model = document["model"]
    if isinstance(model["vocab"], list):
        tokens = {id: piece for id, (piece, _) in enumerate(model["vocab"])}
        ids = dict(zip(tokens.values(), tokens, strict=True))
        unknown_id = model.get("unk_id")
    else:
        ids = model["vocab"]
        tokens = dict(zip(ids.values(), ids, strict=True))
        unknown_id = ids.get(model.get("unk_token"))
    added = added_ids(source, document.get("added_tokens", []), ids, len(model["vocab"]))
    ids.update(added)
    tokens.update(zip(added.values(), added, strict=True))
    byte_fallback = bool(model.get("byte_fallback"))
    return Vocabulary(ids, tokens, unknown_id, byte_fallback, is_byte_level(document))


def added_ids(
    source: Source, entries: list[Json], model_ids: Mapping[str, int], model_size: int
) -> dict[str, int]:
    """The id of each added token. From a file, a new token takes the next id, whatever it says."""
    ids: dict[str, int] = {}
    next_id = model_size
    for entry in entries:
        if not (content := entry["content"]):
            continue
        id = entry["id"] if source.live else ids.get(content, model_ids.get(content))
        if id is None:
            id, next_id = next_id, next_id + 1
        ids.pop(content, None)  # of two tokens with one id, the one listed last has it
        ids[content] = id
    return ids
