"""Compare hfplug's ids, counts, offsets and word ids with those of `tokenizers`.

    python scripts/check_parity.py --tokenizers *.json --corpora *.parquet tests/data/texts.jsonl

Each corpus goes through one process, through two, and through a cache so small that it keeps
evicting. The caches live on from corpus to corpus. `tokenizers` is the slow side, so `--compare`
checks only the end of each corpus, by when the caches have grown.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import hfplug
from hfplug.arrays.flat import Alignment, Rows, bounds_of
from hfplug.backends.loading import load_tables
from hfplug.backends.native import NativeBackend
from hfplug.inputs import as_texts

MB = 10**6
BATCH = 2 * MB
SMALL_CACHE = 1 << 13  # chunks


def read(path: Path, most_bytes: float) -> pa.Array:
    if path.suffix != ".parquet":
        cases = map(json.loads, path.read_bytes().splitlines())
        return pa.array([case["text"] * case.get("repeat", 1) for case in cases])
    parts = []
    for batch in pq.ParquetFile(path).iter_batches(100, columns=["text"]):
        parts.append(batch["text"].cast(pa.large_string()))
        if (most_bytes := most_bytes - parts[-1].nbytes) <= 0:
            break
    return pa.concat_arrays(parts)


def every_code_point() -> pa.Array:
    """Each one between letters; those of the assigned planes also by spaces, digits and marks."""
    chars = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    parts = [f"{c}a {c}{c}\u0301 1{c}'s" if ord(c) < 0x32400 else f"{c}a" for c in chars]
    return pa.array(["".join(parts[start : start + 64]) for start in range(0, len(parts), 64)])


def batches(texts: pa.Array) -> Iterator[pa.Array]:
    ends = np.cumsum(pc.binary_length(texts).to_numpy(), dtype=np.int64)
    first_rows = np.unique(ends // BATCH, return_index=True)[1].tolist()
    for start, stop in zip(first_rows, [*first_rows[1:], len(texts)], strict=False):
        yield texts[start:stop]


def flat(rows: list[list]) -> np.ndarray:
    return np.array(list(chain.from_iterable(rows)), np.int64)


def is_same(found: Rows, rows: list[list[int]]) -> bool:
    same_lengths = np.array_equal(found.bounds, bounds_of(map(len, rows)))
    return same_lengths and np.array_equal(found.ids, flat(rows))


class Checker:
    def __init__(self, path: Path) -> None:
        alone = hfplug.Tokenizer.from_file(path, workers=1, strict=True)._core
        shared = hfplug.Tokenizer.from_file(path, workers=2, strict=True)._core
        shared.scheduler.warm_up()
        tables = load_tables(alone.source)
        self.template = alone.backend.row_template
        self.routes = {
            "one process": NativeBackend(tables),
            "two processes": shared.scheduler,
            "evicting": NativeBackend(tables, SMALL_CACHE),
        }
        self.reference = alone.source.reference()
        self.bare_reference = alone.source.reference()
        self.bare_reference.post_processor = None  # it may trim offsets, which is not the engine's

    def fill_caches(self, batch: pa.Array) -> None:
        texts = as_texts(batch)
        for route in (self.routes["one process"], self.routes["two processes"]):
            route.count(texts)
            route.align(texts)

    def differences(self, batch: pa.Array) -> Iterator[str]:
        texts, strings = as_texts(batch), batch.to_pylist()
        framed = [row.ids for row in self.reference.encode_batch_fast(strings)]
        bare = self.bare_reference.encode_batch(strings)
        ids = [row.ids for row in bare]
        offsets = flat([row.offsets for row in bare]).reshape(-1, 2)
        words = flat([row.word_ids for row in bare])
        for name, route in self.routes.items():
            aligned: Alignment = route.align(texts)
            results = {
                "ids": is_same(route.encode(texts, self.template), framed),
                "bare ids": is_same(route.encode(texts), ids),
                "counts": route.count(texts).tolist() == list(map(len, ids)),
                "aligned ids": is_same(aligned.rows, ids),
                "offsets": np.array_equal(np.stack([aligned.starts, aligned.ends], 1), offsets),
                "word ids": np.array_equal(aligned.words, words),
            }
            yield from (f"{what} ({name})" for what, same in results.items() if not same)

    def check(self, texts: pa.Array, compared_bytes: float) -> list[str]:
        sizes = pc.binary_length(texts).to_numpy()
        compared = int(np.searchsorted(np.cumsum(sizes[::-1], dtype=np.int64), compared_bytes)) + 1
        first = max(len(texts) - compared, 0)
        for batch in batches(texts[:first]):
            self.fill_caches(batch)
        return sorted(set(chain.from_iterable(map(self.differences, batches(texts[first:])))))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizers", type=Path, nargs="+", required=True)
    parser.add_argument("--corpora", type=Path, nargs="*", default=[])
    parser.add_argument("--code-points", action="store_true", help="also try every code point")
    parser.add_argument("--megabytes", type=float, default=np.inf, help="to read of each corpus")
    parser.add_argument("--compare", type=float, default=np.inf, help="the MB at the end of each")
    args = parser.parse_args()
    corpora = [(path.stem, read(path, args.megabytes * MB), args.compare) for path in args.corpora]
    corpora += [("code points", every_code_point(), np.inf)] if args.code_points else []
    if not corpora:
        parser.error("give --corpora or --code-points")
    failures = 0
    for path in args.tokenizers:
        checker = Checker(path)
        for name, texts, compared in corpora:
            failed = checker.check(texts, compared * MB)
            failures += len(failed)
            print(f"{path.stem}, {name}:", f"DIFFERS in {failed}" if failed else "same", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
