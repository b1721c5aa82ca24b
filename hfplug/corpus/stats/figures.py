"""The figures of a set of documents under one tokenizer."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hfplug.corpus.stats.assistant import AssistantSpans
from hfplug.corpus.stats.skips import Skipped
from hfplug.corpus.stats.tokenizer_info import TokenizerInfo
from hfplug.corpus.stats.value_counts import ValueCounts

LONGEST_KEPT = 10
SIZE_EDGES = (2_000, 10_000, 50_000, 1_000_000)
SIZE_NAMES = ("under 2 KB", "2-10 KB", "10-50 KB", "50 KB-1 MB", "1 MB or more")
TOTALS = ("documents", "bytes", "characters", "tokens", "empty", "nulls")
BREAKDOWNS = ("by_group", "by_source", "by_file", "by_size")


class Document(NamedTuple):
    tokens: int
    file: str
    row: int  # from 0, among the records of its file


class TruncationCost(NamedTuple):
    max_length: int
    documents_cut: int
    tokens_lost: int
    padding: int  # tokens added if every document is padded to `max_length`


class Bin(NamedTuple):
    low: int
    high: int  # the last length in the bin
    documents: int


class TokenCount(NamedTuple):
    id: int
    token: str
    occurrences: int


@dataclass(frozen=True)
class Figures:
    """Exact statistics. A length is a document's number of tokens, and `a + b` covers both.

    A null row counts in `nulls` alone, while an empty one is a document. `by_group`, `by_source`,
    `by_file` and `by_size` each hold the `Figures` of their parts of the corpus.
    """

    documents: int = 0
    bytes: int = 0
    characters: int = 0
    tokens: int = 0
    empty: int = 0
    nulls: int = 0
    lengths: ValueCounts = field(default_factory=ValueCounts)
    frequencies: ValueCounts = field(default_factory=ValueCounts)
    longest: tuple[Document, ...] = ()
    by_group: dict[str | None, "Figures"] = field(default_factory=dict)
    by_file: dict[str, "Figures"] = field(default_factory=dict)
    by_size: dict[str, "Figures"] = field(default_factory=dict)
    skipped: Skipped = Skipped()
    vocabulary: TokenizerInfo = TokenizerInfo()
    add_special_tokens: bool = True
    assistant: AssistantSpans = AssistantSpans()
    # The same files give an equal result, whether a folder or a glob named them.
    by_source: dict[str, "Figures"] = field(default_factory=dict, compare=False)

    is_estimate = False

    @property
    def is_from_ids(self) -> bool:
        """Whether an output was measured, which tells nothing of single texts."""
        return bool(self.documents and not (self.characters or self.empty))

    @property
    def bytes_per_token(self) -> float:
        return ratio(self.bytes, self.tokens)

    @property
    def min(self) -> int:
        return int(self.lengths.values[0]) if self.documents else 0

    @property
    def max(self) -> int:
        return int(self.lengths.values[-1]) if self.documents else 0

    @property
    def mean(self) -> float:
        return ratio(self.tokens, self.documents)

    def percentile(self, p: float) -> float:
        """The length at `p`, from 0 to 100, as `numpy.percentile` gives it on all the lengths."""
        if not 0 <= p <= 100:
            raise ValueError(f"A percentile lies between 0 and 100, not at {p}.")
        if not self.documents:
            return 0.0
        rank = (self.documents - 1) * (p / 100)
        around = [self.lengths.at_rank(math.floor(rank)), self.lengths.at_rank(math.ceil(rank))]
        return float(np.quantile(around, rank % 1))

    def histogram(self, edges: Sequence[int] | None = None) -> list[Bin]:
        """The documents with lengths from each edge up to the next. By default, bins double."""
        if edges is None:
            powers = range(self.min.bit_length(), self.max.bit_length() + 2)
            edges = [(1 << power) // 2 for power in powers] if self.documents else []
        below = np.append(0, np.cumsum(self.lengths.counts))
        counts = np.diff(below[np.searchsorted(self.lengths.values, edges)]).tolist()
        return [Bin(edges[i], edges[i + 1] - 1, count) for i, count in enumerate(counts)]

    def truncation(self, max_length: int) -> TruncationCost:
        """What cutting or padding every document to `max_length` tokens would cost."""
        if max_length < 1:
            raise ValueError(f"max_length must be at least 1, not {max_length}.")
        cut = int(self.lengths.counts[self.lengths.values > max_length].sum())
        lost = self.lengths.excess_over(max_length)
        return TruncationCost(
            max_length, cut, lost, self.documents * max_length - self.tokens + lost
        )

    @property
    def assistant_tokens(self) -> int | None:
        """The tokens that fine-tuning trains on. None if no chat's are known."""
        return self.assistant_tokens_lost(0)

    @property
    def unmasked_chats(self) -> int:
        """The chats whose assistant tokens cannot be told apart, and so are not counted as such."""
        return self.assistant.unmasked

    def assistant_tokens_lost(self, max_length: int) -> int | None:
        """How many of them are lost by cutting every chat to its first `max_length` tokens."""
        return self.assistant.tokens_from(max_length)

    def most_common(self, n: int | None = 10) -> list[TokenCount]:
        """The commonest tokens, spelled as in the vocabulary. Ties go to the lower id."""
        order = np.argsort(-self.frequencies.counts, kind="stable")[:n]
        ids, counts = self.frequencies.values[order], self.frequencies.counts[order]
        return [
            TokenCount(token_id, self.vocabulary.tokens.get(token_id, ""), count)
            for token_id, count in zip(ids.tolist(), counts.tolist(), strict=True)
        ]

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary.tokens)

    @property
    def distinct_tokens(self) -> int:
        return len(self.frequencies.values)

    @property
    def coverage(self) -> float:
        """The share of the vocabulary that occurs."""
        return ratio(self.distinct_tokens, self.vocab_size)

    @property
    def unused_tokens(self) -> list[int]:
        """The ids that never occur."""
        return sorted(self.vocabulary.tokens.keys() - set(self.frequencies.values.tolist()))

    @property
    def unknown_rate(self) -> float:
        """The share of tokens that are the model's unknown token."""
        unknown = self.vocabulary.unknown_id
        return ratio(self.frequencies.count_of([] if unknown is None else [unknown]), self.tokens)

    @property
    def byte_fallback_rate(self) -> float:
        """The share of tokens that are fallback bytes such as `<0xE2>`."""
        return ratio(self.frequencies.count_of(self.vocabulary.fallback_ids), self.tokens)

    def __add__(self, other: "Figures") -> "Figures":
        if not isinstance(other, Figures):
            return NotImplemented
        if self.vocabulary != other.vocabulary:
            raise ValueError(
                "Statistics from different tokenizers do not add up: "
                f"{self.vocabulary.name} and {other.vocabulary.name}."
            )
        if self.add_special_tokens != other.add_special_tokens:
            raise ValueError("Statistics with and without special tokens do not add up.")
        if self.documents and other.documents and bool(self.by_group) != bool(other.by_group):
            raise ValueError("Statistics with and without group_by do not add up.")
        both = total([self, other])
        lacks_sources = any(part.documents and not part.by_source for part in (self, other))
        return replace(both, by_source={}) if lacks_sources else both


def map_parts(figures: Figures, change: Callable[[Figures], Figures]) -> Figures:
    """Apply `change` to `figures` and to each part in its breakdowns."""
    parts: dict[str, Any] = {
        name: {key: change(part) for key, part in getattr(figures, name).items()}
        for name in BREAKDOWNS
    }
    return change(replace(figures, **parts))


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def total(parts: Sequence[Figures]) -> Figures:
    if len(parts) < 2:
        return parts[0] if parts else Figures()
    longest = [document for part in parts for document in part.longest]
    longest.sort(key=lambda document: (-document.tokens, document.file, document.row))
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in TOTALS}
    for name in BREAKDOWNS:
        by_key = defaultdict(list)
        for key, inner in chain.from_iterable(getattr(part, name).items() for part in parts):
            by_key[key].append(inner)
        keys = sorted(by_key, key=SIZE_NAMES.index) if name == "by_size" else by_key
        sums[name] = {key: total(by_key[key]) for key in keys}
    return replace(
        parts[0],
        **sums,
        lengths=ValueCounts.sum([part.lengths for part in parts]),
        frequencies=ValueCounts.sum([part.frequencies for part in parts]),
        longest=tuple(longest[:LONGEST_KEPT]),
        assistant=AssistantSpans.sum([part.assistant for part in parts]),
        skipped=sum((part.skipped for part in parts), Skipped()),
    )
