"""The first count of every pair of atoms, across workers when there is enough to count."""

from functools import partial

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from hfplug.arrays.flat import Int32s, Int64s
from hfplug.arrays.vecs import to_vec
from hfplug.engine.training.set_records import ABSENT, SetRecords
from hfplug.parallel.tasks.local import run_tasks

# A worker must be started and sent its records, and its counts must be added to the others'.
# It earns that back from about this many pairs, if the same ones keep coming up.
PAIRS_PER_WORKER = 400_000_000
REPEATS_PER_WORKER = 100


def index_records(cells: Int32s, weights: Int64s, dimensions: Int32s, id_limit: int) -> SetRecords:
    return SetRecords(
        to_vec(cells.ravel()), to_vec(weights, np.int64), to_vec(dimensions), id_limit
    )


def useful_workers(cells: Int32s, atoms: int, workers: int) -> int:
    active = np.count_nonzero(cells != ABSENT) / max(1, len(cells))
    pairs = len(cells) * active * (active - 1) / 2
    share = max(PAIRS_PER_WORKER, REPEATS_PER_WORKER * atoms**2 / 2)
    return max(1, min(workers, len(cells), int(pairs / share)))


def count_pairs_in_parallel(
    cells: Int32s, weights: Int64s, dimensions: Int32s, workers: int
) -> tuple[vec[i64], vec[i64]]:
    """What `SetRecords.census` gives for all the records."""
    shares = zip(np.array_split(cells, workers), np.array_split(weights, workers), strict=True)
    parts = list(run_tasks(partial(_census, dimensions), shares, workers))
    keys, places = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
    totals = np.zeros(len(keys), np.int64)
    np.add.at(totals, places, np.concatenate([counts for _, counts in parts]))
    return vec[i64](keys), vec[i64](totals)


def _census(dimensions: Int32s, share: tuple[Int32s, Int64s]) -> tuple[Int64s, Int64s]:
    keys, counts = index_records(*share, dimensions, len(dimensions)).census()
    return np.array(keys, np.int64), np.array(counts, np.int64)
