"""From a stream of text to a trainer's batches.

    python -m benchmarks.data_loader CORPUS [--memory]

The corpus is read as a stream of Parquet. Each side's ids are checked, and then each run has a new
process, so that no cache knows the text. A run's second pass shows the warm speed. transformers is
timed on every n-th document, --sample MB in all.

With --memory, both of hfplug's ways run once, and their memory is sampled as they go.
"""

import json
import os
import sys
import tempfile
import time
from functools import cache
from itertools import chain
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from torch.utils.data import DataLoader

import hfplug
from benchmarks import harness
from hfplug.integrations.transformers.collator import PackedCollator

BLOCK_SIZE = 2048


@cache
def read_stream(path):
    return datasets.load_dataset("parquet", data_files=str(path), split="train", streaming=True)


def with_transformers(path, tokenizer):
    def group_texts(batch):
        rows = tokenizer(batch["text"], verbose=False)["input_ids"]
        ids = list(chain.from_iterable([*row, tokenizer.eos_token_id] for row in rows))
        ends = range(BLOCK_SIZE, len(ids) + 1, BLOCK_SIZE)
        blocks = [ids[end - BLOCK_SIZE : end] for end in ends]
        return {"input_ids": blocks, "attention_mask": [[1] * BLOCK_SIZE] * len(blocks)}

    blocks = read_stream(path).map(group_texts, batched=True, remove_columns=["text"])
    return DataLoader(blocks.with_format("torch"), batch_size=8)


def with_pack_fn(path, tok, **options):
    function = hfplug.pack_fn(tok, block_size=BLOCK_SIZE, **options)
    blocks = read_stream(path).map(function, batched=True, remove_columns=["text"])
    return DataLoader(blocks.with_format("torch"), batch_size=8)


def packed(path, tok):
    tokenized = read_stream(path).with_format("arrow").map(hfplug.tokenize_fn(tok), batched=True)
    return hfplug.pack(tokenized, BLOCK_SIZE, progress=False)


def with_pack(path, tok):
    return packed(path, tok).with_format("arrow").iter(1000)


def with_collator(path, tok):
    return DataLoader(packed(path, tok), 8, collate_fn=PackedCollator(0, False, True))


def with_map(path, tok):
    dataset = datasets.Dataset.from_file(str(path.with_suffix(".arrow")))
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        options = {"remove_columns": ["text"], "cache_file_name": f"{folder}/ids.arrow"}
        yield dataset.map(hfplug.tokenize_fn(tok), batched=True, **options).data.table


SIDES = {
    "transformers": with_transformers,
    "pack_fn": with_pack_fn,
    "Dataset.map": with_map,
    "pack": with_pack,
    "pack, collator": with_collator,
}


def load(side, name):
    if side == "transformers":
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(name)
    tok = hfplug.Tokenizer.from_pretrained(name)
    harness.warm_up(tok.encode_batch, starts_workers=True)
    return tok


def check(sample, name):
    tokenizer = load("transformers", name)
    tok = hfplug.Tokenizer.from_hf(tokenizer)
    ours = with_pack_fn(sample, tok, remainder="drop").dataset.with_format(None)
    theirs = with_transformers(sample, tokenizer).dataset.with_format(None)
    assert list(ours) == list(theirs), "pack_fn differs from group_texts"
    rows = tokenizer(harness.read_corpus(sample).to_pylist(), verbose=False)["input_ids"]
    blocks = pa.concat_tables(with_pack(sample, tok))["input_ids"]
    expected = np.sort(np.fromiter(chain.from_iterable(rows), int))
    assert np.array_equal(np.sort(pc.list_flatten(blocks)), expected), "pack lost or changed ids"


def run(side, path, name, passes):
    """In a process of its own: print each pass's seconds, and the first's peak MB by quarter."""
    tok, seconds, sizes = load(side, name), [], []
    read_stream(Path(path))  # finding the files is no side's work
    for _ in range(int(passes)):
        start = sampled = time.perf_counter()
        for _ in SIDES[side](Path(path), tok):
            if not seconds and (now := time.perf_counter()) > sampled + 0.1:
                sampled = now
                sizes.append(sum(map(harness.private_bytes, harness.process_tree(os.getpid()))))
        seconds.append(time.perf_counter() - start)
    peaks = [part.max(initial=0) / harness.MB for part in np.array_split(np.array(sizes), 4)]
    print(json.dumps({"seconds": seconds, "peaks": peaks}))


def in_process(*arguments):
    command = harness.python_command("benchmarks.data_loader", "--run", *arguments)
    return json.loads(harness.run_process(command).output)


def compare(paths, sizes, name, rounds):
    speeds = {side: [] for side in SIDES}
    for _ in range(rounds):
        for side, own in speeds.items():
            is_slow = side == "transformers"  # and it keeps no cache worth a second pass
            seconds = in_process(side, paths[is_slow], name, 1 if is_slow else 2)["seconds"]
            own.append([sizes[is_slow] / seconds[0], sizes[is_slow] / seconds[-1]])
    best = {side: np.max(own, axis=0) for side, own in speeds.items()}
    for side, (first, warm) in best.items():
        rival = "transformers" if side in ("transformers", "pack_fn") else "Dataset.map"
        yield side, first, warm, rival, *(best[side] / best[rival])


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--sample", type=float, default=1.5, help="MB for transformers")
    parser.add_argument("--memory", action="store_true")
    parser.set_defaults(rounds=1)
    args = parser.parse_args()
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column)
        sample = texts[:: harness.stride_for(texts, args.sample)]
        sizes = [harness.text_bytes(each) / harness.MB for each in (texts, sample)]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, "corpus.parquet"), Path(folder, "sample.parquet")]
            harness.save_corpus(texts, paths[0])
            harness.save_corpus(texts, paths[0].with_suffix(".arrow"))
            harness.save_corpus(sample, paths[1])
            for name in args.tokenizers:
                title = f"{harness.label(corpus)}, {sizes[0]:,.0f} MB, {harness.label(name)}"
                check(paths[1], name)
                if args.memory:
                    sides = ("pack_fn", "pack, collator")
                    rows = [[side, *in_process(side, paths[0], name, 1)["peaks"]] for side in sides]
                    header = ["Peak MB in quarter", "1", "2", "3", "4"]
                else:
                    rows = list(compare(paths, sizes, name, args.rounds))
                    header = ["", "first MB/s", "warm MB/s", "against", "first", "warm"]
                harness.print_table(header, rows, title)


if __name__ == "__main__":
    datasets.disable_progress_bars()
    if sys.argv[1:2] == ["--run"]:
        run(*sys.argv[2:])
    else:
        main()
