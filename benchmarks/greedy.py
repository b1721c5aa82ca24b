"""Greedy longest-match encoding beside BPE, on one core: token counts and speed.

    python -m benchmarks.greedy prose.parquet code.parquet multilingual.parquet

Each timing is a first pass in a fresh process. A sample must decode to itself.
"""

import sys
from functools import partial

from benchmarks import harness
from benchmarks.fresh import in_fresh_process
from hfplug import Tokenizer


def load(name, greedy):
    tok = Tokenizer.from_file(harness.tokenizer_file(name), workers=1, strict=True)
    return tok.greedy() if greedy else tok


def first_pass(name, greedy, texts):
    tok = load(name, greedy)
    harness.warm_up(tok.encode_batch)
    return (
        harness.text_bytes(texts) / harness.MB / harness.seconds(partial(tok.encode_batch, texts))
    )


def compare(name, corpus, texts, rounds):
    bpe, greedy = load(name, False), load(name, True)
    sample = texts[:: max(1, len(texts) // 200)].to_pylist()
    if [greedy.decode(row) for row in greedy.encode_batch(sample)] != sample:
        sys.exit(f"{name}: greedy encoding lost text")
    counts = [int(tok.count_batch(texts, False).sum()) for tok in (bpe, greedy)]

    turns = [in_fresh_process(first_pass, name, each, texts) for each in [False, True] * rounds]
    speeds = max(turns[::2]), max(turns[1::2])
    change = f"{counts[1] / counts[0] - 1:+.2%}"
    return harness.label(name), harness.label(corpus), *map("{:,}".format, counts), change, *speeds


def main():
    args = harness.argument_parser(__doc__).parse_args()
    harness.pin(1)
    corpora = {corpus: harness.read_corpus(corpus, args.column) for corpus in args.corpora}
    header = ["Tokenizer", "Corpus", "BPE tokens", "Greedy tokens", "Change"]
    harness.print_table(
        [*header, "BPE, MB/s", "Greedy, MB/s"],
        [
            compare(name, corpus, texts, args.rounds)
            for name in args.tokenizers
            for corpus, texts in corpora.items()
        ],
    )


if __name__ == "__main__":
    main()
