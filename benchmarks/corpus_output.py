"""`hfplug tokenize` as a whole process, beside datatrove and beside encoding in memory.

    python -m benchmarks.corpus_output large.parquet

The corpus is saved once for each of --inputs. The whole command is timed, from Python's start until
the files are on the disk. "In memory" is a first pass of `encode_batch` over the same text.
datatrove's DocumentTokenizer gets a part, as documents that are already in memory, does not
shuffle, and is timed without its start.
"""

import json
import shutil
import tempfile
import time
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from datatrove.data import Document
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.utils.logging import logger

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fresh_process
from benchmarks.harness import MB

BATCH_MEGABYTES = 16


def encode_in_memory(tokenizer, corpus, args):
    """The seconds that it takes, and the checksum of all the ids."""
    texts = harness.read_corpus(corpus, args.column, args.megabytes)
    tok = hfplug.Tokenizer.from_file(tokenizer, strict=True)
    harness.warm_up(tok.encode_batch, starts_workers=True)
    rows = max(1, len(texts) * BATCH_MEGABYTES * MB // harness.text_bytes(texts))
    took = checksum = 0
    for at in range(0, len(texts), rows):
        start = time.perf_counter()
        ids = tok.encode_batch(texts[at : at + rows])
        took += time.perf_counter() - start
        checksum = zlib.crc32(ids.flatten().to_numpy(), checksum)
    return took, checksum


def checksum_of(folder, format, id_bytes):
    suffix = {"parquet": "parquet", "datatrove": "ds"}.get(format, "bin")
    checksum = 0
    for path in sorted(folder.glob(f"*.{suffix}")):
        if format == "parquet":
            ids = pq.read_table(path)["input_ids"].combine_chunks().flatten().to_numpy()
        else:
            ids = np.fromfile(path, f"<u{id_bytes}")
        checksum = zlib.crc32(ids.astype(np.int32), checksum)
    return checksum


def compare(corpus, texts, tokenizer, work, args):
    part = harness.head(texts, args.peer_megabytes)
    documents = [Document(text, "") for text in part.to_pylist()]
    peer = DocumentTokenizer(str(work / "peer"), str(tokenizer), shuffle_documents=False)
    peer.run(documents)
    ids = hfplug.Tokenizer.from_file(tokenizer, workers=1).encode_batch(part).flatten().to_numpy()
    assert checksum_of(work / "peer", "datatrove", peer.token_size) == zlib.crc32(ids)

    size = harness.text_bytes(texts) / MB
    speeds, peaks = defaultdict(list), defaultdict(int)
    for round in range(args.rounds):
        took = harness.seconds(partial(peer.run, documents))
        speeds["datatrove"].append(harness.text_bytes(part) / MB / took)
        took, expected = in_fresh_process(encode_in_memory, tokenizer, corpus, args)
        speeds["in memory"].append(size / took)
        for kind in args.inputs:
            for format in args.formats:
                words = [work / f"texts.{kind}", "-t", tokenizer, "-o", work / "out"]
                words += ["--format", format, "--no-append-eos", "--json", "--quiet"]
                run = harness.run_process(harness.python_command("hfplug", "tokenize", *words))
                if not round:
                    id_bytes = json.loads(run.output)["id_bytes"]
                    assert checksum_of(work / "out", format, id_bytes) == expected
                shutil.rmtree(work / "out")
                name = f"{kind} to {format}"
                speeds[name].append(size / run.seconds)
                peaks[name] = max(peaks[name], run.peak_private // MB)
    best = {name: max(values) for name, values in speeds.items()}
    return [
        (name, speed, speed / best["datatrove"], 100 * speed / best["in memory"], peaks.get(name))
        for name, speed in best.items()
    ]


def main():
    parser = harness.argument_parser(__doc__)
    add = parser.add_argument
    add("--megabytes", type=float, help="cut each corpus to this size")
    add("--peer-megabytes", type=float, default=10)
    add("--inputs", nargs="+", default=["parquet", "arrow"], choices=["parquet", "arrow", "jsonl"])
    add("--formats", nargs="+", default=["parquet", "datatrove"])
    add("--cores", type=int, default=2)
    add("--folder", help="where the files are written (default: the temporary folder)")
    args = parser.parse_args()
    harness.pin(args.cores)
    logger.remove()
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column, args.megabytes)
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            for kind in args.inputs:
                harness.save_corpus(texts, Path(folder, f"texts.{kind}"))
            for name in args.tokenizers:
                harness.print_table(
                    ["Run", "MB/s", "Times datatrove", "% of in memory", "Peak MB a process"],
                    compare(corpus, texts, harness.tokenizer_file(name), Path(folder), args),
                    f"{harness.label(corpus)}, {harness.label(name)}, "
                    f"{harness.text_bytes(texts) / MB:,.0f} MB, {args.cores} core(s)",
                )


if __name__ == "__main__":
    main()
