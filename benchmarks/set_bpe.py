"""Set BPE beside a numpy recount for each merge, and its census on one and two workers.

    python -m benchmarks.set_bpe

The recount is timed on a few merges, which must be hfplug's first ones, and scaled to them all.
"""

import argparse
import sys
from functools import partial
from itertools import combinations
from unittest.mock import patch

import numpy as np

from benchmarks import harness
from hfplug import train_set_bpe
from hfplug.training.sets import trainer


def uniform(random, records, dimensions, bins):
    return random.integers(0, bins, (records, dimensions))


def correlated(random, records, dimensions, bins):
    """Like a robot's actions: a few causes move every dimension."""
    values = random.normal(size=(records, 3)) @ random.normal(size=(3, dimensions))
    values += random.normal(scale=0.2, size=values.shape)
    return np.clip(bins / 2 + values * bins / 12, 0, bins - 1).astype(np.int64)


def recount(codes, bins, merges):
    """Count every pair afresh for each merge, one pair of columns at a time to stay in cache."""
    columns = np.ascontiguousarray(codes.T) + 1  # an index into the column's tokens; 0 is absent
    tokens = [[-1, *range(at * bins, (at + 1) * bins)] for at in range(len(columns))]
    learned = []
    for token in range(len(columns) * bins, len(columns) * bins + merges):
        candidates = []
        for i, j in combinations(range(len(columns)), 2):
            height, width = len(tokens[i]), len(tokens[j])
            counts = np.bincount(columns[i] * width + columns[j], minlength=height * width)
            counts = counts.reshape(height, width)[1:, 1:]
            for a, b in np.argwhere(counts == counts.max()) + 1:
                pair = tuple(sorted((tokens[i][a], tokens[j][b])))
                candidates.append((-counts[a - 1, b - 1], pair, i, a, j, b))
        _, pair, i, a, j, b = min(candidates)
        both = (columns[i] == a) & (columns[j] == b)
        columns[i, both], columns[j, both] = len(tokens[i]), 0
        tokens[i].append(token)
        learned.append(pair)
    return learned


def against_recount(args, make):
    codes = make(np.random.default_rng(0), args.records, 7, 256)
    train = partial(train_set_bpe, codes, [256] * 7, 4096, progress=False)
    model, sampled = train(), 5
    if model.merges[:sampled] != recount(codes, 256, sampled):
        sys.exit("hfplug and the recount learned different merges")
    jobs = {"train": train, "recount": partial(recount, codes, 256, sampled)}
    jobs["encode"] = partial(model.encode, codes)
    best = {name: min(times) for name, times in harness.take_turns(jobs, args.rounds).items()}
    scaled = best["recount"] / sampled * len(model.merges)
    return make.__name__, best["train"], scaled, scaled / best["train"], best["encode"]


def census_workers(args, dimensions, bins):
    """Training with no merge, with the number of workers forced, and as the policy chooses."""
    codes = correlated(np.random.default_rng(0), args.records, dimensions, bins)
    train = partial(train_set_bpe, codes, [bins] * dimensions, bins * dimensions, progress=False)

    def forced(workers):
        with patch.object(trainer, "useful_workers", return_value=workers):
            train()

    times = harness.take_turns({n: partial(forced, n) for n in (1, 2)}, args.rounds)
    return dimensions, bins, min(times[1]), min(times[2]), train().report.workers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    harness.pin(2)
    harness.print_table(
        ["Records", "hfplug, s", "numpy recount, s", "Times as fast", "Encoding them, s"],
        [against_recount(args, make) for make in (uniform, correlated)],
        f"{args.records:,} records of 7 dimensions and 256 bins, to 4,096 tokens",
    )
    harness.print_table(
        ["Dimensions", "Bins", "1 worker, s", "2 workers, s", "Workers chosen"],
        [census_workers(args, *shape) for shape in [(7, 256), (24, 16), (48, 16)]],
        "The first census",
    )


if __name__ == "__main__":
    main()
