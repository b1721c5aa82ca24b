"""A tokenizer's tokens and their ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hfplug.spec.document import Json, is_byte_level, parse_without_merges, with_head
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
    ids = _model_ids(model)
    if isinstance(model["vocab"], list):  # Unigram may list a piece twice
        tokens = {id: piece for id, (piece, _) in enumerate(model["vocab"])}
    else:
        tokens = dict(zip(ids.values(), ids, strict=True))
    unknown_id = ids.get(model.get("unk_token"), model.get("unk_id"))
    added = added_ids(source, document.get("added_tokens", []), ids, len(model["vocab"]))
    ids.update(added)
    tokens.update(zip(added.values(), added, strict=True))
    byte_fallback = bool(model.get("byte_fallback"))
    return Vocabulary(ids, tokens, unknown_id, byte_fallback, is_byte_level(document))


def with_head_and_tokens(source: Source, head: Json) -> Source:
    """With another head, whose new added tokens are numbered as `add_tokens` would number them."""
    stored = {entry["content"] for entry in source.added_tokens()}
    if all(entry["content"] in stored for entry in head["added_tokens"]):
        return Source(with_head(source.text, head))
    document = parse_without_merges(source.text)
    model_ids, size = _model_ids(document["model"]), len(document["model"]["vocab"])
    ids = added_ids(source, document.get("added_tokens", []), model_ids, size)
    next_id = max(size, max(ids.values(), default=-1) + 1)
    for content in (entry["content"] for entry in head["added_tokens"]):
        next_id += ids.setdefault(content, model_ids.get(content, next_id)) == next_id
    entries = [entry | {"id": ids[entry["content"]]} for entry in head["added_tokens"]]
    text = with_head(source.text, head | {"added_tokens": entries})
    # After a gap in the model's ids, reading the file would number them otherwise.
    return Source(text, live=_past_a_gap(entries, model_ids, size))


def added_ids(
    source: Source, entries: list[Json], model_ids: Mapping[str, int], model_size: int
) -> dict[str, int]:
    """The id of each added token. From a file, a new token takes the next id, whatever it says."""
    contents = [entry["content"] for entry in entries if entry["content"]]
    if source.live:
        return {entry["content"]: entry["id"] for entry in entries if entry["content"]}
    new = dict.fromkeys(content for content in contents if content not in model_ids)
    if new and _past_a_gap(entries, model_ids, model_size):  # releases disagree on what is next
        return dict(zip(contents, map(source.reference().token_to_id, contents), strict=True))
    new_ids = {content: id for id, content in enumerate(new, model_size)}
    return {
        content: new_ids[content] if content in new else model_ids[content] for content in contents
    }


def _past_a_gap(entries: list[Json], model_ids: Mapping[str, int], model_size: int) -> bool:
    return any(model_ids.get(entry["content"], -1) >= model_size for entry in entries)


def _model_ids(model: Json) -> dict[str, int]:
    vocab = model["vocab"]
    return vocab if isinstance(vocab, dict) else {piece: id for id, (piece, _) in enumerate(vocab)}
