"""Greedy longest-match encoding beside BPE, on one core: token counts and speed.

    python -m benchmarks.greedy prose.parquet code.parquet multilingual.parquet

Each round loads both afresh, for a first pass and a warm one. A sample must decode to itself.
"""

import sys
from functools import partial

from benchmarks import harness
from hfplug import Tokenizer
from hfplug.backends import loading


def compare(name, corpus, texts, rounds):
    load = partial(Tokenizer.from_file, harness.tokenizer_file(name), workers=1, strict=True)
    bpe = load()
    greedy = bpe.greedy()
    sample = texts[:: max(1, len(texts) // 200)].to_pylist()
    if [greedy.decode(row) for row in greedy.encode_batch(sample)] != sample:
        sys.exit(f"{name}: greedy encoding lost text")
    counts = [int(tok.count_batch(texts, False).sum()) for tok in (bpe, greedy)]

    times = {(kind, warm): [] for kind in ("bpe", "greedy") for warm in (False, True)}
    for _ in range(rounds):
        loading._recent.clear()  # or the same tokenizer would come back with its warm cache
        for kind, tok in ("bpe", load()), ("greedy", load().greedy()):
            for warm in False, True:
                times[kind, warm].append(harness.seconds(partial(tok.encode_batch, texts)))
    speeds = [harness.text_bytes(texts) / harness.MB / min(each) for each in times.values()]
    change = f"{counts[1] / counts[0] - 1:+.2%}"
    return harness.label(name), harness.label(corpus), *map("{:,}".format, counts), change, *speeds


def main():
    args = harness.argument_parser(__doc__).parse_args()
    harness.pin(1)
    corpora = {corpus: harness.read_corpus(corpus, args.column) for corpus in args.corpora}
    header = ["Tokenizer", "Corpus", "BPE tokens", "Greedy tokens", "Change"]
    harness.print_table(
        [*header, "BPE, first MB/s", "Warm", "Greedy, first MB/s", "Warm"],
        [
            compare(name, corpus, texts, args.rounds)
            for name in args.tokenizers
            for corpus, texts in corpora.items()
        ],
    )


if __name__ == "__main__":
    main()
