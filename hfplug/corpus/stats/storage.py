"""Results as versioned JSON that holds everything, so that they load back equal."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from hfplug.corpus.stats.assistant import AssistantSpans
from hfplug.corpus.stats.estimate import AnyFigures, Moments, RatioEstimate
from hfplug.corpus.stats.figures import BREAKDOWNS, TOTALS, Document, Figures
from hfplug.corpus.stats.skips import Skipped
from hfplug.corpus.stats.tokenizer_info import TokenizerInfo
from hfplug.corpus.stats.value_counts import ValueCounts

FORMAT = "hfplug-stats"
VERSION = 1


def to_json(result: AnyFigures) -> str:
    return json.dumps(
        {"format": FORMAT, "version": VERSION, **_dump(result)}, separators=(",", ":")
    )


def from_json(text: str | bytes, name: str) -> Any:
    try:
        stored = json.loads(text)
        if stored["format"] == FORMAT and stored["version"] == VERSION:
            return _load(stored)
        problem = f"is version {stored['version']} of {stored['format']}, not {VERSION} of {FORMAT}"
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        problem = f"is damaged, or holds no saved statistics ({error!r})"
    raise ValueError(f"{name} {problem}. Write it again with save() or hfplug stats --save.")


def _dump(result: AnyFigures) -> dict[str, Any]:
    if isinstance(result, Mapping):
        return {"comparison": {name: _dump(one) for name, one in result.items()}}
    if isinstance(result, RatioEstimate):
        moments = asdict(result.moments)
        return {"sample": _dump(result.sample), "share": result.share, "moments": moments}
    vocabulary = {name: getattr(result.vocabulary, name) for name in TokenizerInfo.__match_args__}
    return {
        **_dump_figures(result),
        "add_special_tokens": result.add_special_tokens,
        "skipped": asdict(result.skipped),
        "vocabulary": vocabulary,
        **{
            name: [[key, _dump_figures(part)] for key, part in getattr(result, name).items()]
            for name in BREAKDOWNS
        },
    }


def _dump_figures(stats: Figures) -> dict[str, Any]:
    figures = {name: getattr(stats, name) for name in (*TOTALS, "longest")}
    figures |= _dump_counts(stats, "lengths", "frequencies")
    if (spans := stats.assistant).chats:  # optional, so it needs no new version
        counts = _dump_counts(spans, "starts", "ends")
        figures["assistant"] = {"chats": spans.chats, "unmasked": spans.unmasked, **counts}
    return figures


def _dump_counts(owner: object, *names: str) -> dict[str, Any]:
    counts = {name: getattr(owner, name) for name in names}
    return {
        k: {"values": v.values.tolist(), "counts": v.counts.tolist()} for k, v in counts.items()
    }


def _load(stored: dict[str, Any]) -> Any:
    if "comparison" in stored:
        return {name: _load(one) for name, one in stored["comparison"].items()}
    if "sample" in stored:
        sums: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["moments"].items()
        }
        return RatioEstimate(_load_stats(stored["sample"]), stored["share"], Moments(**sums))
    return _load_stats(stored)


def _load_stats(stored: dict[str, Any]) -> Figures:
    tokens = {int(key): token for key, token in stored["vocabulary"]["tokens"].items()}
    common = {
        "vocabulary": TokenizerInfo(**{**stored["vocabulary"], "tokens": tokens}),
        "add_special_tokens": stored["add_special_tokens"],
    }
    breakdowns: dict[str, Any] = {
        name: {key: Figures(**_load_figures(part), **common) for key, part in stored.get(name, ())}
        for name in BREAKDOWNS
    }
    skipped = Skipped(stored["skipped"]["count"], tuple(stored["skipped"]["examples"]))
    return Figures(**_load_figures(stored), **common, **breakdowns, skipped=skipped)


def _load_figures(stored: dict[str, Any]) -> dict[str, Any]:
    figures: dict[str, Any] = {name: int(stored[name]) for name in TOTALS}
    figures["longest"] = tuple(Document(*document) for document in stored["longest"])
    if spans := stored.get("assistant"):
        figures["assistant"] = AssistantSpans(**spans | _load_counts(spans, "starts", "ends"))
    return figures | _load_counts(stored, "lengths", "frequencies")


def _load_counts(stored: dict[str, Any], *names: str) -> dict[str, ValueCounts]:
    arrays = {name: [stored[name]["values"], stored[name]["counts"]] for name in names}
    return {name: ValueCounts(*np.array(both, np.int64)) for name, both in arrays.items()}
