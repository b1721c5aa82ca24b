"""Results as versioned JSON that holds everything, so that they load back equal."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hfplug.corpus.stats.comparison import Comparison
from hfplug.corpus.stats.estimate import Estimate, Moments
from hfplug.corpus.stats.result import Result
from hfplug.corpus.stats.skips import Skipped
from hfplug.corpus.stats.stats import BREAKDOWNS, TOTALS, Document, Stats
from hfplug.corpus.stats.tally import Tally
from hfplug.corpus.stats.vocabulary import Vocabulary

FORMAT = "hfplug-stats"
VERSION = 1
_TALLIES = ("lengths", "frequencies")


def to_json(result: Result) -> str:
    return json.dumps(
        {"format": FORMAT, "version": VERSION, **_dump(result)}, separators=(",", ":")
    )


def load_stats(path: str | os.PathLike[str]) -> Any:
    """Read a `Stats`, `Estimate` or `Comparison` that `save` or `hfplug stats --save` wrote."""
    try:
        stored = json.loads(Path(path).expanduser().read_bytes())
        if stored["format"] == FORMAT and stored["version"] == VERSION:
            return _load(stored)
        problem = f"is version {stored['version']} of {stored['format']}, not {VERSION} of {FORMAT}"
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        problem = f"is damaged, or holds no saved statistics ({error!r})"
    raise ValueError(f"{path} {problem}. Write it again with save() or hfplug stats --save.")


def _dump(result: Any) -> dict[str, Any]:
    if isinstance(result, Comparison):
        return {"comparison": {name: _dump(one) for name, one in result.items()}}
    if isinstance(result, Estimate):
        moments = asdict(result.moments)
        return {"sample": _dump(result.sample), "share": result.share, "moments": moments}
    vocabulary = {name: getattr(result.vocabulary, name) for name in Vocabulary.__match_args__}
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


def _dump_figures(stats: Stats) -> dict[str, Any]:
    figures = {name: getattr(stats, name) for name in (*TOTALS, "longest")}
    for name in _TALLIES:
        tally = getattr(stats, name)
        figures[name] = {"values": tally.values.tolist(), "counts": tally.counts.tolist()}
    return figures


def _load(stored: dict[str, Any]) -> Result:
    if "comparison" in stored:
        return Comparison({name: _load(one) for name, one in stored["comparison"].items()})
    if "sample" in stored:
        sums: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["moments"].items()
        }
        return Estimate(_load_stats(stored["sample"]), stored["share"], Moments(**sums))
    return _load_stats(stored)


def _load_stats(stored: dict[str, Any]) -> Stats:
    tokens = {int(key): token for key, token in stored["vocabulary"]["tokens"].items()}
    common = {
        "vocabulary": Vocabulary(**{**stored["vocabulary"], "tokens": tokens}),
        "add_special_tokens": stored["add_special_tokens"],
    }
    breakdowns: dict[str, Any] = {
        name: {key: Stats(**_load_figures(part), **common) for key, part in stored[name]}
        for name in BREAKDOWNS
    }
    skipped = Skipped(stored["skipped"]["count"], tuple(stored["skipped"]["examples"]))
    return Stats(**_load_figures(stored), **common, **breakdowns, skipped=skipped)


def _load_figures(stored: dict[str, Any]) -> dict[str, Any]:
    figures: dict[str, Any] = {name: int(stored[name]) for name in TOTALS}
    figures["longest"] = tuple(Document(*document) for document in stored["longest"])
    for name in _TALLIES:
        figures[name] = Tally(*np.array([stored[name]["values"], stored[name]["counts"]], np.int64))
    return figures
