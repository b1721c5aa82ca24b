"""Train BPE on records with no order."""

from typing import Any

from hfplug.corpus.progress import show_progress
from hfplug.engine.training.set_merger import SetMerger
from hfplug.engine.training.set_records import ABSENT
from hfplug.parallel.cores import resolve_workers
from hfplug.training.options import whole_number
from hfplug.training.sets.model import SetBPE, SetBPEReport
from hfplug.training.sets.pair_counts import count_pairs_in_parallel, index_records, useful_workers
from hfplug.training.sets.records import Atoms, as_array, exact_weights

MAX_CELLS = 2_000_000_000  # records and tokens are numbered in 32 bits


def train_set_bpe(
    codes: Any,
    bins: Any,
    vocab_size: int,
    weights: Any = None,
    *,
    workers: int | None = None,
    progress: bool = True,
) -> SetBPE:
    """Learn which bins occur together in records, such as quantized actions or categorical rows.

    `codes` is an integer table of records by dimensions. A cell is a bin in `[0, bins[d])`, or -1
    for absent. Each step merges the pair of tokens with the greatest total weight of records that
    hold both; ties go to the smallest `(low, high)`. Training stops at `vocab_size`, which counts
    the `sum(bins)` atoms, or when no pair is left.

    `weights` has one number for each record, and is 1 by default. `workers` is the most processes
    to use, and never changes the result. `progress` shows the progress bar.
    """
    atoms = Atoms.checked(bins)
    vocab_size = whole_number(vocab_size, "vocab_size", 1)
    if vocab_size < len(atoms):
        raise ValueError(
            f"vocab_size is {vocab_size:,}, but the bins alone make {len(atoms):,} atoms. "
            f"Ask for at least {len(atoms):,}."
        )
    codes = as_array(codes, "codes")
    if codes.size > MAX_CELLS:
        raise ValueError(
            f"codes has {codes.size:,} cells, and the limit is {MAX_CELLS:,}. Train on a sample, "
            "or give each distinct record once, with a weight."
        )
    cells = atoms.from_codes(codes)
    if not len(cells):
        raise ValueError("There is nothing to train on: codes has no records.")
    weights, shift = exact_weights(weights, len(cells))
    if not weights.all():
        cells, weights = cells[weights > 0], weights[weights > 0]

    # Each merge takes a cell from some record, which bounds the tokens that can be made.
    room = min(vocab_size - len(atoms), cells.size)
    dimensions = atoms.dimensions()
    workers = useful_workers(cells, len(atoms), resolve_workers(workers))
    saved = 0
    with show_progress("Merging", room, quiet=not progress, unit=" merges") as advance:
        records = index_records(cells, weights, dimensions, len(atoms) + room)
        keys, counts = (
            count_pairs_in_parallel(cells, weights, dimensions, workers)
            if workers > 1
            else records.census()
        )
        merger = SetMerger(records, keys, counts)
        for _ in range(room):
            if not (weight := merger.merge_best()):
                break
            saved += weight
            advance(1)

    parents = iter(merger.merges)
    merges = list(zip(parents, parents, strict=True))
    total = int(weights.sum())
    before = sum(int(weights @ (column != ABSENT)) for column in cells.T)
    report = SetBPEReport(
        records=len(codes),
        total_weight=total / 2**shift if shift else total,
        atoms=len(atoms),
        merges=len(merges),
        vocab_size=len(atoms) + len(merges),
        tokens_per_record_before=before / total if total else 0.0,
        tokens_per_record_after=(before - saved) / total if total else 0.0,
        compression=before / (before - saved) if total else 1.0,
        initial_pair_types=len(keys),
        heap_pops=merger.heap_pops,
        counter_updates=merger.counter_updates,
        workers=workers,
    )
    return SetBPE(atoms.bins, merges, report)
