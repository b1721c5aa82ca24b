"""The model of a tokenizer.json."""

from typing import Any

from hfplug.errors import UnsupportedError
from hfplug.spec.document import Json, parse
from hfplug.spec.pipeline import Bpe, Model, Unigram, WordLevel, WordPiece
from hfplug.spec.source import Source


def read_model(part: Json, source: Source) -> Model:
    match kind := part.get("type") or _kind_by_shape(part):
        case "BPE":
            return _bpe(part)
        case "WordPiece":
            prefix, longest = part["continuing_subword_prefix"], part["max_input_chars_per_word"]
            return WordPiece(part["vocab"], part["unk_token"], prefix, longest)
        case "WordLevel":
            return WordLevel(part["vocab"], part["unk_token"])
        case "Unigram":
            return _unigram(part, source)
    raise UnsupportedError(f"the model {kind}")


def _kind_by_shape(part: Json) -> str:
    """Older files do not name their model."""
    if "merges" in part:
        return "BPE"
    if isinstance(part["vocab"], list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in part else "WordLevel"


def _bpe(part: Json) -> Bpe:
    if part.get("dropout"):
        raise UnsupportedError("BPE dropout")
    return Bpe(
        vocab=part["vocab"],
        merges=_without_header(part["merges"]),
        unknown=part.get("unk_token"),
        prefix=part.get("continuing_subword_prefix") or "",
        suffix=part.get("end_of_word_suffix") or "",
        fuse_unknown=bool(part.get("fuse_unk")),
        byte_fallback=bool(part.get("byte_fallback")),
        ignore_merges=bool(part.get("ignore_merges")),
        greedy=bool(part.get("greedy")),
    )


def _without_header(merges: list[Any]) -> list[Any]:
    """A list that was copied from a merges.txt may still hold its header, at any place."""
    if not merges or not isinstance(merges[0], str):
        return merges
    return [merge for merge in merges if not merge.startswith("#version")]


def _unigram(part: Json, source: Source) -> Unigram:
    if part.get("alpha"):
        raise UnsupportedError("Unigram sampling")
    if not source.live:
        # Rust parses many scores to other floats than Python does, and ids change with them.
        part = parse(source.reference().model.__getstate__())
    vocab = {piece: token for token, (piece, _) in enumerate(part["vocab"])}
    scores = [score for _, score in part["vocab"]]
    return Unigram(vocab, scores, part["unk_id"], part["byte_fallback"])
