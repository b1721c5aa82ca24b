"""Reading alone: its speed beside an earlier release, and its memory at ten times the size.

    python -m benchmarks.reading short.parquet prose.parquet --release DIR --work DIR

Nothing is tokenized, so a file may repeat its text. Every reading must give the texts' checksum.
A speed is MB of text for each second of processor time, in a new process, in the best round.
"""

import json
import lzma
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks import harness
from benchmarks.harness import MB


def _lines(texts: list[str]) -> bytes:
    return "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts).encode()


def _parquet(texts: list[str]) -> bytes:
    sink = pa.BufferOutputStream()
    rows = len(texts) * 8 * MB // sum(map(len, texts))  # in a group, which polars holds whole
    pq.write_table(pa.table({"text": pa.array(texts, pa.large_string())}), sink, rows)
    return sink.getvalue().to_pybytes()


def _csv(texts: list[str]) -> bytes:
    return ("text\n" + "".join('"' + text.replace('"', '""') + '"\n' for text in texts)).encode()


def _packed(codec: str, texts: list[str]) -> bytes:
    return pa.Codec(codec, 1).compress(_lines(texts), asbytes=True)


FILES: dict[str, Callable[[list[str]], bytes]] = {
    "a.jsonl": _lines,
    "a.parquet": _parquet,
    "a.jsonl.gz": partial(_packed, "gzip"),
    "a.jsonl.zst": partial(_packed, "zstd"),
    "list.json": lambda texts: json.dumps([{"text": text} for text in texts]).encode(),
    "a.csv": _csv,
    "a.jsonl.xz": lambda texts: lzma.compress(_lines(texts), preset=0),
    "a.jsonl.lz4": partial(_packed, "lz4"),
    "columns.json": lambda texts: json.dumps({"id": [0] * len(texts), "text": texts}).encode(),
    "part-00000": _lines,
}
TIMED_FILES = list(FILES)[:6]
SOURCES = [(name, "file") for name in list(FILES)[3:]]
SOURCES += [("a.parquet", kind) for kind in ("file", "polars", "arrow")]


def read(folder: Path, name: str, texts: list[str], kind: str = "file", release: str = ""):
    """The seconds and the peak memory of one reading. The file is made if it is not there."""
    if not (path := folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(FILES[name](texts))
    command = [sys.executable, "-P", Path(__file__).with_name("read_once.py"), path, kind]
    run = harness.run_process(
        command, env=os.environ | ({"PYTHONPATH": release} if release else {})
    )
    checksum, seconds = json.loads(run.output)
    if checksum != xxhash.xxh3_64_hexdigest("".join(texts).encode()):
        raise SystemExit(f"{path} was read wrongly")
    return seconds, run.peak_private


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--release", help="a folder that holds the hfplug of an earlier release")
    parser.add_argument("--work", type=Path, help="keep the files here, for the next run")
    parser.add_argument("--megabytes", type=float, default=20, help="of the smaller files")
    parser.add_argument("--only", choices=["speed", "memory"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for corpus in args.corpora:
            texts = harness.read_corpus(corpus, args.column, args.megabytes).to_pylist()
            work = (args.work or Path(scratch)) / f"{harness.label(corpus)}-{args.megabytes:g}"
            if args.release and args.only != "memory":
                rows = [speed(work / "1", n, texts, args.release, args.rounds) for n in TIMED_FILES]
                harness.print_table(
                    ["File", "Release", "This tree", "Ratio"], rows, f"{corpus.name}, MB/s"
                )
            if args.only != "speed":
                rows = [memory(work, name, kind, texts) for name, kind in SOURCES]
                harness.print_table(["Source", "1x", "10x"], rows, f"{corpus.name}, peak MB")


def speed(folder: Path, name: str, texts: list[str], release: str, rounds: int) -> list[object]:
    turns = [
        [read(folder, name, texts, release=r)[0] for r in (release, "")] for _ in range(rounds)
    ]
    before, now = map(min, zip(*turns, strict=True))
    size = sum(len(text.encode()) for text in texts) / MB
    return [name, size / before, size / now, before / now]


def memory(work: Path, name: str, kind: str, texts: list[str]) -> list[object]:
    peaks = [read(work / str(times), name, texts * times, kind)[1] / MB for times in (1, 10)]
    return [name if kind == "file" else f"{name}, through {kind}", *peaks]


if __name__ == "__main__":
    main()
