"""What `hfplug tokenize --shuffle` costs beside a plain run. The target is at most twice the time.

    python -m benchmarks.shuffling large.parquet

The whole command is timed, from Python's start until the files are on the disk, and the two take
turns. First, both must hold the same documents, and the plain run's first ones the reference's ids.
"""

import shutil
import tempfile
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq
import tokenizers
import xxhash

import hfplug
from benchmarks import harness
from benchmarks.harness import MB
from hfplug.corpus.write.stored import open_output

RUNS = {"plain": [], "shuffled": ["--shuffle"]}
CHECKED_BY_REFERENCE = 20


def row_hashes(folder):
    return [xxhash.xxh3_64_intdigest(row.ids.data) for row in open_output(folder).rows()]


def check(work, corpus, tokenizer, column):
    plain, shuffled = (row_hashes(work / name) for name in RUNS)
    assert plain != shuffled and sorted(plain) == sorted(shuffled)
    texts = next(pq.ParquetFile(corpus).iter_batches(CHECKED_BY_REFERENCE))[column].to_pylist()
    reference = tokenizers.Tokenizer.from_file(str(tokenizer))
    expected = [i for text in texts for i in reference.encode(text).ids]
    rows = islice(open_output(work / "plain").rows(), len(texts))
    assert [i for row in rows for i in row.ids.tolist()] == expected


def compare(corpus, tokenizer, format, work, args):
    words = [corpus, "-t", tokenizer, "--column", args.column, "--format", format]
    words += ["--no-append-eos", "--quiet"]
    runs = {name: [] for name in RUNS}
    for round in range(args.rounds):
        for name, flags in RUNS.items():
            shutil.rmtree(work / name, ignore_errors=True)
            command = ["tokenize", *words, *flags, "-o", work / name]
            runs[name].append(harness.run_process(harness.python_command("hfplug", *command)))
        if not round:
            check(work, corpus, tokenizer, args.column)
    plain, shuffled = (min(run.seconds for run in runs[name]) for name in RUNS)
    peaks = (max(run.peak_private for run in runs[name]) // MB for name in RUNS)
    return format, plain, shuffled, shuffled / plain, *peaks


def main():
    parser = harness.argument_parser(__doc__)
    add = parser.add_argument
    formats = ["parquet", "megatron", "datatrove"]
    add("--formats", nargs="+", default=formats[:2], choices=formats)
    add("--cores", type=int, default=2)
    add("--folder", help="where the files are written (default: the temporary folder)")
    args = parser.parse_args()
    harness.pin(args.cores)
    for corpus in args.corpora:
        for name in args.tokenizers:
            tokenizer = harness.tokenizer_file(name)
            hfplug.Tokenizer.from_file(tokenizer, strict=True)  # so that no run builds its tables
            with tempfile.TemporaryDirectory(dir=args.folder) as folder:
                harness.print_table(
                    [
                        "Format",
                        "Plain s",
                        "Shuffled s",
                        "Ratio",
                        "Plain peak MB",
                        "Shuffled peak MB",
                    ],
                    [compare(corpus, tokenizer, each, Path(folder), args) for each in args.formats],
                    f"{harness.label(corpus)}, {harness.label(name)}, {args.cores} core(s)",
                )


if __name__ == "__main__":
    main()
