"""Divide a real corpus into consecutive ranges of whole documents, balanced by bytes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from hfplug.corpus.plan.plan import Plan, Range, Sizing, digest_of, new_shard, total_of
from hfplug.corpus.read import Corpus, Part, ReadOptions

_PIECES_PER_SHARD = 16  # shards are put together from pieces, and differ by about one piece


def chosen_options(part: Part) -> dict[str, Any]:
    """Without the defaults, so that a release with a new option changes no stored identity."""
    defaults = vars(ReadOptions())
    return {name: value for name, value in vars(part.options).items() if value != defaults[name]}


def plan_corpus(
    corpus: Corpus, sizing: Sizing, dataset: str | None = None
) -> tuple[Plan, list[tuple[Part, ...]]]:
    """The plan, and the parts that each of its shards reads."""
    if corpus.is_stream:
        raise ValueError(
            "A stream cannot be planned, since it can be read only once. Give files or a "
            "datasets.Dataset, or plan from the totals."
        )
    if dataset is None:
        dataset = digest_of([(part.identity, chosen_options(part)) for part in corpus.parts])
    runs = list(_balanced_runs(corpus, sizing.count(corpus.size)))
    shards = tuple(
        new_shard(
            dataset,
            ordinal,
            total_of(part.documents for part in run),
            None,
            sum(part.size for part in run),
            tuple(Range(part.name, part.start, part.stop) for part in run),
        )
        for ordinal, run in enumerate(runs)
    )
    return Plan(dataset, sizing, shards), runs


def cuts_of(plan: Plan) -> str:
    """A digest of where the plan cuts, whatever its sources or the plan itself are called."""
    return digest_of([[(r.start, r.stop) for r in shard.ranges] for shard in plan.shards])


def follows(corpus: Corpus, plan: Plan) -> bool:
    """Whether planning the corpus gives this plan, apart from the names of its sources."""
    return plan_corpus(corpus, plan.sizing, plan.dataset)[0].layout() == plan.layout()


def _balanced_runs(corpus: Corpus, count: int) -> Iterator[tuple[Part, ...]]:
    """`count` runs, or one for each piece if the corpus cannot be cut that often."""
    if count == 1:
        yield corpus.parts
        return
    grain = max(1, corpus.size // (count * _PIECES_PER_SHARD))
    pieces = [(n, piece) for n, part in enumerate(corpus.parts) for piece in part.split(grain)]
    left = sum(piece.size for _, piece in pieces)
    start = 0
    for runs_left in range(min(count, len(pieces)), 0, -1):
        stop, size = start + 1, pieces[start][1].size
        # Take each piece whose middle lies within this run's share of what is left.
        while stop <= len(pieces) - runs_left and (
            (2 * size + pieces[stop][1].size) * runs_left <= 2 * left
        ):
            size += pieces[stop][1].size
            stop += 1
        by_part = groupby(pieces[start:stop], key=lambda numbered: numbered[0])
        yield tuple(_joined([piece for _, piece in group]) for _, group in by_part)
        start, left = stop, left - size


def _joined(pieces: list[Part]) -> Part:
    return replace(
        pieces[0],
        stop=pieces[-1].stop,
        size=sum(piece.size for piece in pieces),
        documents=total_of(piece.documents for piece in pieces),
    )
