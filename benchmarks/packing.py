"""`hfplug.pack` against TRL's `pack_dataset`, from a dataset on disk to a dataset on disk.

    python -m benchmarks.packing --rows 1000000 --folder /scratch/packing

Lengths are log-normal with a median of 400 and a sigma of 1, so a million rows take 2.6 GB, and
twice that when packed with their positions. The input stays in --folder for the next run. TRL's
strategy is "bfd_split", which also loses nothing. Its time and fill are the same for each batch of
1,000 rows, so --trl-rows may give it fewer.
"""

import argparse
import os
import threading
import time
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from trl import pack_dataset

import hfplug
from benchmarks import harness

BATCH_ROWS = 1000  # as Dataset.map writes them


def write_input(path, rows, median):
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(median), 1, rows).astype(np.int32) + 1
    ids = random.integers(0, 128_000, 1 << 24, np.int32)
    schema = pa.schema({"input_ids": pa.list_(pa.int32())})
    with pa.ipc.new_stream(path.with_suffix(".part"), schema) as writer:
        for start in range(0, rows, BATCH_ROWS):
            bounds = np.append(0, np.cumsum(lengths[start : start + BATCH_ROWS])).astype(np.int32)
            values = ids[random.integers(1 << 22) :][: bounds[-1]]
            writer.write_batch(pa.record_batch([pa.ListArray.from_arrays(bounds, values)], schema))
    path.with_suffix(".part").rename(path)


def checksum(dataset):
    """The number of ids, and their sum."""
    column = dataset.data["input_ids"]
    return pc.sum(pc.list_value_length(column)).as_py(), pc.sum(pc.list_flatten(column)).as_py()


def measure(pack, dataset, block_size):
    """Rows per second, the fill, and the growth of private memory in bytes per row."""
    sizes, done = [harness.private_bytes(os.getpid())], threading.Event()

    def watch():
        while not done.wait(0.05):
            sizes.append(harness.private_bytes(os.getpid()))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    packed = pack(dataset, block_size)
    seconds = time.perf_counter() - start
    done.set()
    ids, total = checksum(packed)
    assert (ids, total) == checksum(dataset)
    os.remove(packed.cache_files[0]["filename"])
    return (
        len(dataset) / seconds,
        ids / len(packed) / block_size,
        (max(sizes) - sizes[0]) / len(dataset),
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trl-rows", type=int, help="default: all")
    parser.add_argument("--median", type=int, default=400)
    parser.add_argument("--block-size", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    datasets.disable_progress_bars()
    path = args.folder / f"{args.rows}-rows-of-{args.median}.arrow"
    if not path.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        write_input(path, args.rows, args.median)
    dataset = datasets.Dataset.from_file(str(path))
    sides = {
        "hfplug": (lambda rows, size: hfplug.pack(rows, size, progress=False), dataset),
        "TRL": (
            lambda rows, size: pack_dataset(rows, size, "bfd_split"),
            dataset.select(range(args.trl_rows or args.rows)),
        ),
    }
    runs = {name: [] for name in sides}
    for _ in range(args.rounds):
        for name, (pack, rows) in sides.items():
            runs[name].append(measure(pack, rows, args.block_size))
    table = []
    for name, own in runs.items():
        speed, fill, _ = max(own)
        ratio = max(runs["hfplug"])[0] / speed
        table.append([name, len(sides[name][1]), speed, ratio, f"{fill:.3%}", own[0][2]])
    header = ["", "rows", "rows/s", "hfplug's ratio", "fill", "memory, bytes per row"]
    harness.print_table(header, table, f"Blocks of {args.block_size:,}")


if __name__ == "__main__":
    main()
