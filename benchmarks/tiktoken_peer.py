"""Encodings of tiktoken: `encode_batch` beside tiktoken's own batch encoding, on the same cores.

    python -m benchmarks.tiktoken_peer prose.parquet -t o200k_base r50k_base=openai-community/gpt2

NAME=TOKENIZER builds the encoding from NAME's pattern and a byte-level tokenizer's vocabulary, for
machines that cannot download OpenAI's files. Both sides start from a list of `str`. tiktoken's
time is the best of its threaded batch call and a plain loop. Ours is a first pass in a fresh
process. "Cold" includes the start of its workers, and "ready" does not.
"""

import json
import sys
import time
from functools import partial
from unittest.mock import patch

import tiktoken
from tiktoken_ext import openai_public

from benchmarks import harness
from benchmarks.fresh import in_fork
from hfplug import Tokenizer
from hfplug.spec.byte_tokens import from_byte_level


def load_encoding(given):
    name, _, vocabulary = given.partition("=")
    if not vocabulary:
        return tiktoken.get_encoding(name)
    document = json.loads(harness.tokenizer_file(vocabulary).read_bytes())
    special = {token["content"]: token["id"] for token in document["added_tokens"]}
    vocab = document["model"]["vocab"]
    ranks = {from_byte_level(token): id for token, id in vocab.items() if token not in special}
    with patch.object(openai_public, "load_tiktoken_bpe", return_value={}):
        pattern = openai_public.ENCODING_CONSTRUCTORS[name]()["pat_str"]
    return tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)


def first_pass(encoding, strings, cores, workers_ready):
    """The seconds that it takes. Then a sample of its ids is compared with tiktoken's."""
    tok = Tokenizer.from_tiktoken(encoding, split_special_tokens=True, workers=cores, strict=True)
    if workers_ready:
        harness.warm_up(tok.encode_batch, starts_workers=True)
    start = time.perf_counter()
    rows = tok.encode_batch(strings)
    seconds, step = time.perf_counter() - start, max(1, len(strings) // 500)
    if rows[::step].to_pylist() != encoding.encode_ordinary_batch(strings[::step]):
        sys.exit(f"{encoding.name}: the ids differ from tiktoken's")
    return seconds


def compare(encoding, texts, cores, rounds):
    strings = texts.to_pylist()
    peers = [
        partial(encoding.encode_ordinary_batch, strings, num_threads=cores),
        lambda: list(map(encoding.encode_ordinary, strings)),
    ]
    theirs, cold, ready = [], [], []
    for _ in range(rounds):
        cold.append(in_fork(first_pass, encoding, strings, cores, False))
        ready.append(in_fork(first_pass, encoding, strings, cores, True))
        theirs += map(harness.seconds, peers)
    speeds = [harness.text_bytes(texts) / harness.MB / min(each) for each in (theirs, cold, ready)]
    return *speeds, speeds[1] / speeds[0], speeds[2] / speeds[0]


def main():
    parser = harness.argument_parser(__doc__, tokenizers=["o200k_base"])
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()
    harness.pin(args.cores)
    corpora = {corpus: harness.read_corpus(corpus, args.column) for corpus in args.corpora}
    harness.print_table(
        ["Encoding", "Corpus", "tiktoken MB/s", "Cold", "Ready", "Cold, x", "Ready, x"],
        [
            (
                encoding.name,
                harness.label(corpus),
                *compare(encoding, texts, args.cores, args.rounds),
            )
            for encoding in map(load_encoding, args.tokenizers)
            for corpus, texts in corpora.items()
        ],
    )


if __name__ == "__main__":
    main()
