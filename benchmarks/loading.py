"""The time from a tokenizer.json to the first id, against tokenizers 0.23.

Each load has a fresh process, and imports are not timed. The first time, hfplug's cache folder is
empty. A worker, such as one of `num_proc`, starts from the pickled tokenizer.
"""

import os
import pickle
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import tokenizers

from benchmarks import harness
from benchmarks.fresh import in_fresh_process
from hfplug import Tokenizer

TEXT = "Hello, world!"
CASES = ("first time", "later", "in a worker")


def time_reference(path: Path) -> tuple[float, list[int]]:
    start = time.perf_counter()
    tok = tokenizers.Tokenizer.from_file(str(path))
    ids = tok.encode(TEXT).ids
    return time.perf_counter() - start, ids


def time_file(path: Path) -> tuple[float, list[int], bytes]:
    start = time.perf_counter()
    tok = Tokenizer.from_file(path, strict=True)
    ids = tok.encode(TEXT)
    return time.perf_counter() - start, ids, pickle.dumps(tok)


def time_pickle(pickled: bytes) -> tuple[float, list[int]]:
    start = time.perf_counter()
    tok = pickle.loads(pickled)
    ids = tok.encode(TEXT)
    return time.perf_counter() - start, ids


def one_round(path: Path) -> list[float]:
    """The seconds of the reference, and of each case."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, HFPLUG_CACHE=cache):
        results = [in_fresh_process(job, path) for job in (time_reference, time_file, time_file)]
        results.append(in_fresh_process(time_pickle, results[-1][2]))
    if any(result[1] != results[0][1] for result in results):
        raise SystemExit(f"The ids of {path} differ from those of tokenizers.")
    return [result[0] for result in results]


def main() -> None:
    options = harness.argument_parser(__doc__, corpora=False).parse_args()
    rows = []
    for tokenizer in options.tokenizers:
        rounds = [one_round(harness.tokenizer_file(tokenizer)) for _ in range(options.rounds)]
        best = [min(times) * 1e3 for times in zip(*rounds, strict=True)]
        rows.append([harness.label(tokenizer), *best, *(ms / best[0] for ms in best[1:])])
    header = ["tokenizer", "tokenizers 0.23", *CASES, *(f"{case} / HF" for case in CASES)]
    harness.print_table(header, rows, "Until the first id, ms")


if __name__ == "__main__":
    main()
