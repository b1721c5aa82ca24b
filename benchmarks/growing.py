"""A corpus that grows: `--update` after 1% more, `mix`, and output to an S3 server.

    python -m benchmarks.growing large.parquet --copies 10

Whole commands are timed, after a check of what they wrote. The targets:

- update: under a tenth of the first run's time. The first run reads the corpus `--copies` times,
  so its caches know the text, which makes the target harder. The new 1% is text that it lacks.
- mix: no slower than `tokenize` to the same format, with no memory for the ids.
- s3: uploads overlap with encoding, and the local disk holds a few shards for each worker. The
  server is moto's, on loopback and on the same cores, so this needs s3fs and moto.
"""

import json
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import tokenizers
import xxhash

import hfplug
from benchmarks import harness
from benchmarks.harness import MB
from hfplug.corpus.write.stored import open_output

CHECKED_BY_REFERENCE = 20


def command(*words, **options):
    run = harness.run_process(harness.python_command("hfplug", *words, "--json", "-q"), **options)
    return run, json.loads(run.output)


def row_hashes(folder):
    return sorted(xxhash.xxh3_64_intdigest(row.ids.data) for row in open_output(folder).rows())


def check_ids(piece, texts, tokenizer):
    rows = (
        b.rows.ids[slice(*b.rows.bounds[n : n + 2])]
        for b in piece.read()
        for n in range(len(b.rows))
    )
    reference = tokenizers.Tokenizer.from_file(str(tokenizer))
    for row, text in zip(islice(rows, CHECKED_BY_REFERENCE), texts, strict=False):
        assert row.tolist() == reference.encode(text.as_py()).ids


def update(texts, tokenizer, work, args):
    new = harness.head(texts, harness.text_bytes(texts) * args.copies / (100 + args.copies) / MB)
    (data := work / "data").mkdir()
    harness.save_corpus(texts[len(new) :], data / "0.parquet")
    for copy in range(1, args.copies):
        shutil.copy(data / "0.parquet", data / f"{copy}.parquet")
    words = ["tokenize", data, "-t", tokenizer, "-o", work / "out"]
    first, before = command(*words)
    harness.save_corpus(new, data / "new.parquet")
    second, after = command(*words, "--update")
    assert after["documents"] == before["documents"] + len(new)
    check_ids(open_output(work / "out").pieces()[before["shards"]], new, tokenizer)
    row = (
        before["bytes"] // MB,
        (after["bytes"] - before["bytes"]) // MB,
        first.seconds,
        second.seconds,
    )
    header = ["First MB", "New MB", "First s", "Update s", "Ratio"]
    return header, [(*row, second.seconds / first.seconds)]


def mix(texts, tokenizer, work, args):
    harness.save_corpus(texts, corpus := work / "texts.parquet")
    rows = []
    for format in args.formats:
        flags, runs = ["--format", format, "--no-append-eos"], ([], [])
        for round in range(args.rounds):
            runs[0].append(
                command("tokenize", corpus, "-t", tokenizer, "-o", work / "a", *flags)[0]
            )
            runs[1].append(command("mix", work / "a", "-o", work / "b", *flags)[0])
            if not round:
                check_ids(open_output(work / "a").pieces()[0], texts, tokenizer)
                assert row_hashes(work / "a") == row_hashes(work / "b")
            for name in "ab":
                shutil.rmtree(work / name)
        plain, mixed = (min(run.seconds for run in own) for own in runs)
        peaks = (max(run.peak_private for run in own) // MB for own in runs)
        rows.append((format, plain, mixed, plain / mixed, *peaks))
    return [
        "Format",
        "tokenize s",
        "mix s",
        "Times as fast",
        "tokenize peak MB",
        "mix peak MB",
    ], rows


def watch(folder, sizes, stop):
    while not stop.wait(0.05):
        with suppress(FileNotFoundError):
            sizes.append(sum(path.stat().st_size for path in folder.rglob("*")))


def s3(texts, tokenizer, work, args):
    from tests.corpus.write.s3 import BUCKET, s3_server

    harness.save_corpus(texts, corpus := work / "texts.parquet")
    (scratch := work / "scratch").mkdir()
    words = ["tokenize", corpus, "-t", tokenizer, "--format=nanogpt", "--id-bytes=4"]
    words += ["--eos-token=#0", "--target-bytes=16MiB", "-o"]
    local, result = command(*words, work / "out")
    files, sizes, stop = list(map(Path, result["files"])), [0], threading.Event()
    with s3_server() as store:
        threading.Thread(target=watch, args=(scratch, sizes, stop), daemon=True).start()
        remote, _ = command(*words, f"s3://{BUCKET}/a", env=os.environ | {"TMPDIR": str(scratch)})
        stop.set()
        upload = 0
        for path in files:
            assert store.cat_file(f"{BUCKET}/a/{path.name}") == path.read_bytes()
            upload += harness.seconds(partial(store.put_file, str(path), f"{BUCKET}/b"))
    on_disk = max(sizes) / max(path.stat().st_size for path in files) / args.cores
    header = ["Local s", "Upload alone s", "To S3 s", "Shards", "Most on disk, for each worker"]
    return header, [(local.seconds, upload, remote.seconds, len(files), on_disk)]


JOBS = {"update": update, "mix": mix, "s3": s3}


def main():
    parser = harness.argument_parser(__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    add("--copies", type=int, default=10, help="of the corpus, in the run before the update")
    add("--formats", nargs="+", default=["parquet", "megatron"], help="for mix")
    add("--megabytes", type=float, help="cut each corpus to this size")
    add("--cores", type=int, default=2)
    add("--folder", help="where the files are written (default: the temporary folder)")
    args = parser.parse_args()
    harness.pin(args.cores)
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column, args.megabytes)
        for name in args.tokenizers:
            tokenizer = harness.tokenizer_file(name)
            hfplug.Tokenizer.from_file(tokenizer, strict=True)  # so that no run builds its tables
            for job in args.jobs:
                with tempfile.TemporaryDirectory(dir=args.folder) as folder:
                    table = JOBS[job](texts, tokenizer, Path(folder), args)
                title = (
                    f"{job}: {harness.label(corpus)}, {harness.label(name)}, {args.cores} core(s)"
                )
                harness.print_table(*table, title)


if __name__ == "__main__":
    main()
