"""`hfplug tokenize` as a whole process, beside datatrove and beside encoding in memory.

    python -m benchmarks.corpus_output prose.parquet

The corpus is repeated to --megabytes and saved once for each of --inputs. The whole command is
timed, from Python's start until the files are on the disk. "In memory" is `encode_batch` on the
same text in this process. datatrove's DocumentTokenizer gets a part, as documents that are
already in memory, does not shuffle, and is timed without its start.
"""

import json
import shutil
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datatrove.data import Document
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.utils.logging import logger

import hfplug
from benchmarks import harness
from benchmarks.harness import MB

FILE_MEGABYTES = 100
BATCH_MEGABYTES = 16


def save(texts, kind, folder, copies):
    folder.mkdir()
    first, table = folder / f"000.{kind}", pa.table({"text": texts})
    rows = max(1, len(texts) * 2 * MB // harness.text_bytes(texts))
    if kind == "parquet":  # a dictionary would store the repeats only once
        pq.write_table(table, first, row_group_size=rows, use_dictionary=False)
    elif kind == "arrow":
        with pa.ipc.new_stream(first, table.schema) as writer:
            writer.write_table(table, rows)
    else:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
        first.write_text("".join(lines), "utf-8")
    for number in range(1, copies):
        shutil.copy(first, folder / f"{number:03}.{kind}")


def encode_in_memory(tok, texts, copies):
    rows = max(1, len(texts) * BATCH_MEGABYTES * MB // harness.text_bytes(texts))
    for _ in range(copies):
        for start in range(0, len(texts), rows):
            tok.encode_batch(texts[start : start + rows])


def check_output(folder, format, id_bytes, expected, copies):
    """All the ids in the folder must be `expected`, once for each copy."""
    suffix = {"parquet": "parquet", "datatrove": "ds"}.get(format, "bin")
    at = 0
    for path in sorted(folder.glob(f"*.{suffix}")):
        if format == "parquet":
            ids = pq.read_table(path)["input_ids"].combine_chunks().values.to_numpy()
        else:
            ids = np.fromfile(path, f"<u{id_bytes}")
        assert (ids == expected[np.arange(at, at + len(ids)) % len(expected)]).all(), path
        at += len(ids)
    assert at == copies * len(expected)


def compare(texts, copies, tokenizer, work, args):
    tok = hfplug.Tokenizer.from_file(tokenizer, strict=True)
    expected = tok.encode_batch(texts).values.to_numpy()
    part = harness.resized(texts, args.peer_megabytes)
    documents = [Document(text, "") for text in part.to_pylist()]
    peer = DocumentTokenizer(str(work / "peer"), str(tokenizer), shuffle_documents=False)
    peer.run(documents)
    part_ids = tok.encode_batch(part).values.to_numpy()
    check_output(work / "peer", "datatrove", peer.token_size, part_ids, 1)

    size = copies * harness.text_bytes(texts) / MB
    speeds, peaks = defaultdict(list), defaultdict(int)
    for round in range(args.rounds):
        took = harness.seconds(partial(peer.run, documents))
        speeds["datatrove"].append(harness.text_bytes(part) / MB / took)
        took = harness.seconds(partial(encode_in_memory, tok, texts, copies))
        speeds["in memory"].append(size / took)
        for kind in args.inputs:
            for format in args.formats:
                words = [work / kind, "-t", tokenizer, "-o", work / "out", "--format", format]
                words += ["--no-append-eos", "--json", "--quiet"]
                run = harness.run_process(harness.python_command("hfplug", "tokenize", *words))
                if not round:
                    id_bytes = json.loads(run.output)["id_bytes"]
                    check_output(work / "out", format, id_bytes, expected, copies)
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
    add("--megabytes", type=float, default=1000)
    add("--peer-megabytes", type=float, default=10)
    add("--inputs", nargs="+", default=["parquet", "arrow"], choices=["parquet", "arrow", "jsonl"])
    add("--formats", nargs="+", default=["parquet", "datatrove"])
    add("--cores", type=int, default=2)
    add("--folder", help="where the files are written (default: the temporary folder)")
    args = parser.parse_args()
    harness.pin(args.cores)
    logger.remove()
    copies = max(1, round(args.megabytes / FILE_MEGABYTES))
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column, args.megabytes / copies)
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            for kind in args.inputs:
                save(texts, kind, Path(folder, kind), copies)
            for name in args.tokenizers:
                harness.print_table(
                    ["Run", "MB/s", "Times datatrove", "% of in memory", "Peak MB a process"],
                    compare(texts, copies, harness.tokenizer_file(name), Path(folder), args),
                    f"{harness.label(corpus)}, {harness.label(name)}, {args.megabytes:,.0f} MB, "
                    f"{args.cores} core(s)",
                )


if __name__ == "__main__":
    main()
