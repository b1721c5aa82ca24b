"""`chunk_fn` in `Dataset.map` against semchunk, chonkie and semantic-text-splitter.

    pip install semchunk chonkie semantic-text-splitter
    python -m benchmarks.chunking prose.parquet multilingual.parquet -t llama3.json

Every turn is a first pass in a fresh process, and loading is not timed. semchunk and chonkie
count with tokie, which is their fastest way. The peers add no special tokens, so nor does hfplug.
They are given a list and return lists, while hfplug's time includes reading and writing Arrow.
"""

import time

import datasets
import numpy as np
import pyarrow as pa
import tokenizers

import hfplug
from benchmarks import harness
from benchmarks.fresh import in_fork

CHECKED_CHUNKS = 2000


def with_hfplug(file, texts, limit):
    dataset = datasets.Dataset(pa.table({"text": texts}), fingerprint="benchmark")
    function = hfplug.chunk_fn(
        hfplug.Tokenizer.from_file(file), max_tokens=limit, add_special_tokens=False
    )
    return lambda: dataset.map(function, batched=True)


def with_semchunk(file, texts, limit):
    import semchunk
    import tokie

    chunker = semchunk.chunkerify(
        tokie.Tokenizer.from_json(file).count_tokens, limit, memoize=False
    )
    strings = texts.to_pylist()
    return lambda: [chunk for own in chunker(strings, processes=1) for chunk in own]


def with_chonkie(file, texts, limit):
    import chonkie
    import tokie

    chunker = chonkie.RecursiveChunker(tokie.Tokenizer.from_json(file), chunk_size=limit)
    strings = texts.to_pylist()
    return lambda: [c.text for own in chunker.chunk_batch(strings, False) for c in own]


def with_text_splitter(file, texts, limit):
    from semantic_text_splitter import TextSplitter

    splitter = TextSplitter.from_huggingface_tokenizer_file(file, limit)
    strings = texts.to_pylist()
    return lambda: [chunk for own in splitter.chunk_all(strings) for chunk in own]


SIDES = {
    "hfplug": with_hfplug,
    "semchunk": with_semchunk,
    "chonkie": with_chonkie,
    "semantic-text-splitter": with_text_splitter,
}


def true_lengths(reference, result):
    """Those of evenly spread chunks, by `tokenizers`. hfplug's own counts must equal them."""
    step = len(result) // CHECKED_CHUNKS + 1
    sample = result[::step]
    strings = sample["text"] if isinstance(sample, dict) else sample
    lengths = [len(one.ids) for one in reference.encode_batch(strings, add_special_tokens=False)]
    assert not isinstance(sample, dict) or sample["n_tokens"] == lengths
    return np.array(lengths)


def first_pass(name, file, texts, limit):
    job = SIDES[name](file, texts, limit)
    start = time.perf_counter()
    result = job()
    speed = harness.text_bytes(texts) / harness.MB / (time.perf_counter() - start)
    return speed, true_lengths(tokenizers.Tokenizer.from_file(file), result)


def compare(file, texts, args):
    speeds, lengths = {name: [] for name in SIDES}, {}
    for _ in range(args.rounds):
        for name, prepare in SIDES.items():
            own = texts[:: args.splitter_step] if prepare is with_text_splitter else texts
            speed, lengths[name] = in_fork(first_pass, name, file, own, args.max_tokens)
            speeds[name].append(speed)
    for name in SIDES:
        over = f"{np.mean(lengths[name] > args.max_tokens):.1%}"
        best = max(speeds[name])
        yield name, best, max(speeds["hfplug"]) / best, float(lengths[name].mean()), over


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--max-tokens", type=int, default=512)
    parser.add_argument(
        "--splitter-step", type=int, default=10, help="the slowest peer gets every Nth document"
    )
    args = parser.parse_args()
    datasets.disable_progress_bars()
    header = ["", "MB/s", "hfplug's ratio", "mean tokens", "over the limit"]
    for corpus in args.corpora:
        texts = harness.read_corpus(corpus, args.column)
        for name in args.tokenizers:
            rows = compare(str(harness.tokenizer_file(name)), texts, args)
            harness.print_table(header, rows, f"{harness.label(corpus)}, {harness.label(name)}")


if __name__ == "__main__":
    main()
