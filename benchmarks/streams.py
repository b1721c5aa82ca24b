"""A long stream beside plain encoding of the same text, on one core, and its memory as it goes.

    python -m benchmarks.streams prose.parquet

The corpus is joined into one text, which is streamed over and over. After each repeat, the same
text is encoded whole from Arrow, so that both meet the same caches and the same machine.
"""

import os
import sys
import time

import numpy as np
import pyarrow as pa

from benchmarks import harness
from hfplug import Tokenizer


def chunks_of(data, size):
    return (data[at : at + size] for at in range(0, len(data), size))


def measure(name, data, args):
    tok = Tokenizer.from_file(harness.tokenizer_file(name), workers=1, strict=True)
    whole = pa.array([data]).cast(pa.string())
    streamed = np.concatenate(list(tok.encode_stream(chunks_of(data, args.chunk_bytes))))
    if not np.array_equal(streamed, tok.encode_batch(whole).values):
        sys.exit(f"{name}: the stream's ids differ from those of the whole")
    del streamed

    repeats = max(1, round(args.gigabytes * 1000 * harness.MB / len(data)))
    plain_seconds, memory = [], []

    def stream():
        for _ in range(repeats):
            yield from chunks_of(data, args.chunk_bytes)
            memory.append(harness.private_bytes(os.getpid()) / harness.MB)
            plain_seconds.append(harness.seconds(lambda: tok.encode_batch(whole)))

    start = time.perf_counter()
    tokens = sum(map(len, tok.encode_stream(stream())))
    stream_seconds = time.perf_counter() - start - sum(plain_seconds)
    megabytes = repeats * len(data) / harness.MB
    speeds = megabytes / stream_seconds, megabytes / sum(plain_seconds)
    share = f"{speeds[0] / speeds[1]:.0%}"
    return harness.label(name), f"{tokens:,}", *speeds, share, memory[0], max(memory)


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--chunk-bytes", type=int, default=65536)
    args = parser.parse_args()
    harness.pin(1)
    header = ["Tokenizer", "Tokens", "Stream, MB/s", "Whole, MB/s", "Share"]
    for corpus in args.corpora:
        data = "\n".join(harness.read_corpus(corpus, args.column).to_pylist()).encode()
        harness.print_table(
            [*header, "MB in use at first", "At most"],
            [measure(name, data, args) for name in args.tokenizers],
            f"{args.gigabytes:g} GB of {harness.label(corpus)}, in chunks of {args.chunk_bytes:,}",
        )


if __name__ == "__main__":
    main()
