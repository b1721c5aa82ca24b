"""A long stream beside plain encoding of the same text, on one core, and its memory as it goes.

    python -m benchmarks.streams large.parquet

The corpus is joined into one text. Each timing is a first pass in a fresh process.
"""

import os
import sys
import time
import zlib

import pyarrow as pa

from benchmarks import harness
from benchmarks.fresh import in_fresh_process
from benchmarks.harness import MB
from hfplug import Tokenizer


def first_pass(name, corpus, streamed, args):
    """MB/s, the checksum of the ids, and the MB that it has added by each tenth of the stream."""
    texts = harness.read_corpus(corpus, args.column, args.megabytes)
    data = b"\n".join(texts.view(pa.binary()).to_pylist())
    whole = pa.array([data]).cast(pa.string())
    tok = Tokenizer.from_file(harness.tokenizer_file(name), workers=1, strict=True)
    harness.warm_up(tok.encode_batch)
    before, memory = harness.private_bytes(os.getpid()), []

    def chunks():
        for at in range(0, len(data), args.chunk_bytes):
            yield data[at : at + args.chunk_bytes]
            if 10 * (at + args.chunk_bytes) >= (len(memory) + 1) * len(data):
                memory.append((harness.private_bytes(os.getpid()) - before) / MB)

    checksum, start = 0, time.perf_counter()
    for ids in (
        tok.encode_stream(chunks()) if streamed else [tok.encode_batch(whole).flatten().to_numpy()]
    ):
        paused = time.perf_counter()
        checksum = zlib.crc32(ids, checksum)
        start += time.perf_counter() - paused
    return len(data) / MB / (time.perf_counter() - start), checksum, memory


def compare(name, corpus, args):
    turns = [
        in_fresh_process(first_pass, name, corpus, s, args) for s in [True, False] * args.rounds
    ]
    if len({checksum for _, checksum, _ in turns}) > 1:
        sys.exit(f"{name}: the stream's ids differ from those of the whole")
    (stream, _, memory), (whole, _, _) = max(turns[::2]), max(turns[1::2])
    return harness.label(name), stream, whole, f"{stream / whole:.0%}", memory[0], max(memory)


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--megabytes", type=float, help="cut each corpus to this size")
    parser.add_argument("--chunk-bytes", type=int, default=65536)
    args = parser.parse_args()
    harness.pin(1)
    header = ["Tokenizer", "Stream, MB/s", "Whole, MB/s", "Share", "MB added at a tenth", "At most"]
    for corpus in args.corpora:
        rows = [compare(name, corpus, args) for name in args.tokenizers]
        harness.print_table(
            header, rows, f"{harness.label(corpus)}, in chunks of {args.chunk_bytes:,}"
        )


if __name__ == "__main__":
    main()
