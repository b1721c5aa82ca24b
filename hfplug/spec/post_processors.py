"""The post-processor of a tokenizer.json."""

from typing import Any

from hfplug.errors import TokenizerFileError, UnsupportedError
from hfplug.spec.pipeline import PostProcessor

Ends = tuple[tuple[int, ...], tuple[int, ...]]


def read_post_processor(part: dict[str, Any] | None) -> PostProcessor:
    frames = _frames(part)
    if len(frames) > 1:
        raise UnsupportedError("a post-processor Sequence that adds special tokens twice")
    prefix, suffix = frames[0] if frames else ((), ())
    return PostProcessor(prefix, suffix, part)


def _frames(part: dict[str, Any] | None) -> list[Ends]:
    if part is None:
        return []
    match kind := part.get("type"):
        case "Sequence":
            return [frame for inner in part["processors"] for frame in _frames(inner)]
        case "ByteLevel":
            return []
        case "BertProcessing" | "RobertaProcessing":
            return [((part["cls"][1],), (part["sep"][1],))]
        case "TemplateProcessing":
            return [_template(part)]
    raise UnsupportedError(f"the post-processor {kind or 'with no type'}")


def _template(part: dict[str, Any]) -> Ends:
    specials, single = part["special_tokens"], part["single"]
    for item in (*single, *part["pair"]):
        if "SpecialToken" in item and (name := item["SpecialToken"]["id"]) not in specials:
            raise TokenizerFileError(
                f"the post-processor's template names the token {name!r}, "
                "which is not among its special_tokens"
            )
    places = [place for place, item in enumerate(single) if "Sequence" in item]
    if len(places) != 1 or single[places[0]]["Sequence"]["id"] != "A":
        raise UnsupportedError("a TemplateProcessing that does not hold the text exactly once")

    def ids(items: list[Any]) -> tuple[int, ...]:
        return tuple(id for item in items for id in specials[item["SpecialToken"]["id"]]["ids"])

    return ids(single[: places[0]]), ids(single[places[0] + 1 :])
