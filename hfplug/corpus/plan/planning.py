"""`plan_shards`."""

from typing import Any

from hfplug.corpus.plan.plan import MAX_SHARDS, TARGET_BYTES, Plan, Sizing, new_shard, whole_number


def plan_shards(
    source: Any = None,
    *,
    total_bytes: int | None = None,
    total_examples: int | None = None,
    total_tokens: int | None = None,
    dataset: str | None = None,
    target_bytes: int = TARGET_BYTES,
    min_shards: int = 1,
    max_shards: int = MAX_SHARDS,
    **read_options: Any,
) -> Plan:
    """Divide a corpus into shards of about `target_bytes`.

    With totals alone, the size is `total_bytes`, else `total_tokens`, else `total_examples`, and
    each total is spread evenly. With a `source` (files, a folder, a glob or a `Dataset`), shards
    are ranges of whole documents, and `read_options` such as `column=` say how to read it.

    The number of shards is kept from `min_shards` to `max_shards`, and the minimum wins. Shard ids
    derive from `dataset`, any name for the corpus; a source has an identity of its own.

    >>> [shard.bytes for shard in plan_shards(total_bytes=10, target_bytes=4).shards]
    [4, 3, 3]
    """
    sizing = Sizing(target_bytes, min_shards, max_shards)
    totals = {
        "total_examples": total_examples,
        "total_tokens": total_tokens,
        "total_bytes": total_bytes,
    }
    if source is None:
        if read_options:
            raise TypeError(f"plan_shards takes no {', '.join(read_options)} without a source")
        counts = (_checked(name, total) for name, total in totals.items())
        return _spread(dataset or "", sizing, *counts)
    if any(total is not None for total in totals.values()):
        raise ValueError("Give a source or totals, not both: a source has totals of its own.")

    from hfplug.corpus.plan.ranges import plan_corpus
    from hfplug.corpus.read import ReadOptions, open_corpus

    corpus = open_corpus(source, ReadOptions.given_to(plan_shards, read_options))
    return plan_corpus(corpus, sizing, dataset)[0]


def _checked(name: str, total: int | None) -> int:
    count = 0 if total is None else whole_number(name, total)
    if count < 0:
        raise ValueError(f"`{name}=` cannot be negative, and is {count}")
    return count


def _spread(dataset: str, sizing: Sizing, examples: int, tokens: int, size: int) -> Plan:
    count = sizing.count(size or tokens or examples)

    def share(total: int, ordinal: int) -> int:
        return total // count + (ordinal < total % count)

    shards = tuple(
        new_shard(dataset, n, share(examples, n), share(tokens, n), share(size, n))
        for n in range(count)
    )
    return Plan(dataset, sizing, shards)
