"""Compare hfplug with `tokenizers` on whole corpora and on every code point.

    python scripts/check_parity.py --tokenizers *.json --corpora *.parquet tests/data/texts.jsonl

Each tokenizer runs sequentially, in parallel and with a cache that evicts, with and without special
tokens. The reference takes minutes, so `--keep FOLDER` stores its ids for the next run.

`--large` names a corpus to encode whole. Its last `--share` is compared, with a grown cache.
"""

import argparse
import hashlib
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tokenizers

import hfplug
from hfplug.arrays.arrow import list_array
from hfplug.backends.loading import load_tables
from hfplug.backends.native import NativeBackend
from hfplug.inputs import as_texts

BATCH = 500
SMALL_CACHE = 1 << 13  # buckets: it grows twice, and then evicts


def read(path: Path) -> list[str]:
    if path.suffix == ".parquet":
        return pq.read_table(path)["text"].to_pylist()
    cases = map(json.loads, path.read_bytes().splitlines())
    return [case["text"] * case.get("repeat", 1) for case in cases]


def every_code_point() -> list[str]:
    """Each one between letters; those of the assigned planes also by spaces, digits and marks."""
    chars = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    parts = [f"{c}a {c}{c}\u0301 1{c}'s" if ord(c) < 0x32400 else f"{c}a" for c in chars]
    return ["".join(parts[start : start + 64]) for start in range(0, len(parts), 64)]


def reference_ids(tok: hfplug.Tokenizer, texts: list[str], keep: Path | None) -> pa.Array:
    key = json.dumps([tokenizers.__version__, tok._core.source.digest, texts]).encode()
    path = keep / f"{hashlib.sha256(key).hexdigest()}.parquet" if keep else None
    if path and path.exists():
        return pq.read_table(path)["ids"].combine_chunks()
    batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
    rows = ([row.ids for row in tok._core.reference.encode_batch_fast(batch)] for batch in batches)
    ids = pa.concat_arrays([pa.array(batch, pa.list_(pa.int32())) for batch in rows])
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"ids": ids}), path)
    return ids


def failed_routes(path: Path, texts: list[str], keep: Path | None) -> list[str]:
    sequential = hfplug.Tokenizer.from_file(path, workers=1, strict=True)
    parallel = hfplug.Tokenizer.from_file(path, workers=2, strict=True)
    expected = reference_ids(sequential, texts, keep)
    row_template = sequential._core.backend.row_template
    evicting = NativeBackend(load_tables(sequential._core.source), 16).encode(
        as_texts(texts), row_template
    )
    bare = [
        np.concatenate([row_template.prefix, row, row_template.suffix])
        for row in parallel.encode_batch(texts, add_special_tokens=False).to_numpy(False)
    ]
    counts = pc.list_value_length(expected).to_numpy()
    results = {
        "sequential": sequential.encode_batch(texts).equals(expected),
        "parallel": parallel.encode_batch(texts).equals(expected),
        "evicting": list_array(evicting.ids, evicting.bounds).equals(expected),
        "bare": all(map(np.array_equal, bare, expected.to_numpy(False))),
        "count": np.array_equal(parallel.count_batch(texts), counts),
    }
    return [route for route, same in results.items() if not same]


def failed_on_large(path: Path, corpus: Path, share: float, keep: Path | None) -> list[str]:
    tok = hfplug.Tokenizer.from_file(path, workers=1, strict=True)
    evicting = NativeBackend(load_tables(tok._core.source), SMALL_CACHE)
    file = pq.ParquetFile(corpus)
    first = int(file.num_row_groups * (1 - share))
    failed = set()
    for group in range(file.num_row_groups):
        texts = file.read_row_group(group, ["text"])["text"]
        results = {"grown": tok.encode_batch(texts)}
        if group >= first - 2:
            rows = evicting.encode(as_texts(texts), evicting.row_template)
            results["evicting"] = list_array(rows.ids, rows.bounds)
        if group >= first:
            expected = reference_ids(tok, texts.to_pylist(), keep)
            failed |= {route for route, ids in results.items() if not ids.equals(expected)}
    return sorted(failed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizers", type=Path, nargs="+", required=True)
    parser.add_argument("--corpora", type=Path, nargs="*", default=[])
    parser.add_argument("--large", type=Path)
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    corpora = {path.stem: read(path) for path in args.corpora}
    corpora |= {} if args.large else {"code points": every_code_point()}
    failures = 0
    for path in args.tokenizers:
        checks = {name: partial(failed_routes, path, texts) for name, texts in corpora.items()}
        if args.large:
            checks[args.large.stem] = partial(failed_on_large, path, args.large, args.share)
        for name, check in checks.items():
            failed = check(args.keep)
            failures += len(failed)
            print(f"{path.stem}, {name}:", f"DIFFERS in {failed}" if failed else "same", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
