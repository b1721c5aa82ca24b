"""Time `hfplug count` and `hfplug stats` as whole processes, beside Dataset.map with transformers.

    python -m benchmarks.corpus_stats large.parquet

The corpus is saved as Parquet and as JSON Lines. transformers is timed on a part, with its loading
left out. With --release FOLDER, the two commands are timed beside that hfplug instead.
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import MB


def hfplug_run(command, path, tokenizer, tree=None):
    words = [command, path, "--tokenizer", tokenizer, "--json", "--quiet"]
    place = {"cwd": tree, "env": os.environ | {"PYTHONPATH": tree}} if tree else {}
    return harness.run_process(harness.python_command("hfplug", *words), **place)


def beside_release(texts, tokenizer, folder, args):
    rows, size = [], harness.text_bytes(texts) / MB
    for suffix in args.inputs:
        harness.save_corpus(texts, path := folder / f"corpus.{suffix}")
        for command in ("count", "stats"):
            turns = [
                [hfplug_run(command, path, tokenizer, tree) for tree in (args.release, None)]
                for _ in range(args.rounds + 1)  # the first builds the tokenizer's tables
            ]
            totals = {json.loads(run.output)["tokens"] for turn in turns for run in turn}
            assert len(totals) == 1, f"{command} gives {totals} tokens"
            before, now = (
                min(run.seconds for run in side) for side in zip(*turns[1:], strict=True)
            )
            rows.append([suffix, command, size / before, size / now, before / now])
    return rows


def transformers_counter(texts, tokenizer_path):
    import datasets
    from transformers import PreTrainedTokenizerFast

    datasets.disable_progress_bars()
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_path))
    dataset = datasets.Dataset.from_dict({"text": texts})

    def lengths(batch):
        ids = tokenizer(batch["text"], return_attention_mask=False)["input_ids"]
        return {"tokens": list(map(len, ids))}

    def count():
        mapped = dataset.map(lengths, batched=True, remove_columns="text", new_fingerprint="timed")
        return sum(mapped["tokens"])

    return count


def compare(texts, tokenizer, folder, args):
    part = harness.head(texts, args.peer_megabytes)
    count = transformers_counter(part, tokenizer)
    expected = count()
    rows = []
    for suffix in args.inputs:
        check, small, large = (folder / f"{name}.{suffix}" for name in ("check", "small", "large"))
        size = harness.text_bytes(texts) / MB
        harness.save_corpus(part, check)
        harness.save_corpus(harness.head(texts, size / 10), small)
        harness.save_corpus(texts, large)
        runs = {"count": [], "stats": []}
        for command in runs:
            tokens = json.loads(hfplug_run(command, check, tokenizer).output)["tokens"]
            assert tokens == expected, f"{command} gives {tokens} tokens, transformers {expected}"
        peer = 0
        for _ in range(args.rounds):
            peer = max(peer, harness.text_bytes(part) / MB / harness.seconds(count))
            for command, done in runs.items():
                done.append(hfplug_run(command, large, tokenizer))
        best = {command: min(run.seconds for run in done) for command, done in runs.items()}
        rows.append([suffix, "transformers", peer, 1.0, None, None, None])
        for command, done in runs.items():
            speed = size / best[command]
            peaks = [max(run.peak_private for run in done)]
            peaks.append(hfplug_run(command, small, tokenizer).peak_private)
            slowdown = best[command] / best["count"]
            rows.append([suffix, command, speed, speed / peer, slowdown, *(p / MB for p in peaks)])
        large.unlink()
    return rows


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    parser.add_argument("--inputs", nargs="+", default=["parquet", "jsonl"])
    parser.add_argument("--peer-megabytes", type=float, default=8, help="for transformers")
    parser.add_argument("--release", help="a folder that holds the hfplug of an earlier release")
    args = parser.parse_args()
    harness.pin(2)
    header = ["format", "job", "MB/s", "x transformers", "time / count", "peak MB", "at a tenth"]
    if args.release:
        header = ["format", "job", "release, MB/s", "this tree, MB/s", "ratio"]
    measure = beside_release if args.release else compare
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column, args.megabytes)
        for name in args.tokenizers:
            with tempfile.TemporaryDirectory() as folder:
                rows = measure(texts, harness.tokenizer_file(name), Path(folder), args)
            size = harness.text_bytes(texts) / MB
            title = f"{harness.label(corpus)}, {harness.label(name)}, {size:,.0f} MB"
            harness.print_table(header, rows, title)


if __name__ == "__main__":
    main()
